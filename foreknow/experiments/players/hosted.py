"""A model behind an OpenAI-compatible endpoint. The key is read from the environment and goes nowhere else."""

import os
from collections.abc import Hashable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from foreknow.config import Config
from foreknow.errors import ForeknowError, first_line, import_extra
from foreknow.experiments.collection import versions
from foreknow.experiments.players import Ask, Said, Talk, Turns
from foreknow.experiments.styles import THINKING_TOKENS
from foreknow.progress import notice
from foreknow.store.run import Row
from foreknow.tasks.graders.replies import split_thinking

_FIXES = {
    401: "Set FOREKNOW_API_KEY to a key for it",
    403: "Set FOREKNOW_API_KEY to a key that may use this model",
    404: "Check --model, and that --endpoint is the base URL, which usually ends in /v1",
    429: "Check your quota, or lower endpoint.concurrency",
}
_SHORTEST_SECRET = 8
"""Local servers take placeholders such as `x`, which must not be cut out of replies."""


class Hosted:
    captures = False

    def __init__(self, config: Config) -> None:
        self._openai = import_extra("openai", "endpoint")
        self._config, self._settings = config, config.endpoint
        self._secret = (os.environ.get("FOREKNOW_API_KEY") or os.environ.get("OPENAI_API_KEY") or "none").strip()
        if not (self._secret.isascii() and self._secret.isprintable()):
            raise ForeknowError("The API key holds a line break or a non-ASCII character. Set FOREKNOW_API_KEY again.")
        self._refused: set[str] = set()
        self.key = [config.model, self._settings.model_dump(include={"url", "reply_tokens", "extra"})]
        self.part_size = config.part_size or 2 * self._settings.concurrency

    def describe(self) -> Row:
        config = self._config
        model = {"name": config.model, "endpoint": self._settings.url}
        return {"config": config.to_json(), "seed": config.seed, "model": model, "versions": versions()}

    def fits(self, turns: Turns, tokens: int) -> bool:
        return True

    @contextmanager
    def talking(self) -> Iterator[Talk]:
        settings = self._settings
        # The client backs off and retries on time-outs, 408, 409, 429 and 5xx, and obeys Retry-After.
        client = self._openai.OpenAI(
            base_url=settings.url, api_key=self._secret, timeout=settings.seconds, max_retries=settings.retries
        )
        with client, ThreadPoolExecutor(settings.concurrency) as pool:

            def talk(conversations: Mapping[Hashable, Turns], ask: Ask) -> list[Said]:
                return list(pool.map(partial(self._reply, client, ask), conversations.values()))

            yield talk

    def _reply(self, client: Any, ask: Ask, turns: Turns) -> Said:
        response = self._complete(client, ask, [{"role": "user" if r == "raw" else r, "content": t} for r, t in turns])
        try:
            choice, usage = response.choices[0], response.usage
            thought, text = split_thinking(self._redacted(choice.message.content or ""))
        except (AttributeError, IndexError, TypeError):
            raise ForeknowError(
                f"{self._settings.url} did not answer with a chat completion. Check that --endpoint is the base "
                "URL of an OpenAI-compatible API."
            ) from None
        hidden = getattr(getattr(usage, "completion_tokens_details", None), "reasoning_tokens", None)
        reasoned = bool(thought or hidden or getattr(choice.message, "reasoning_content", None))
        read, written = (getattr(usage, name, None) or 0 for name in ("prompt_tokens", "completion_tokens"))
        return Said(text.strip(), choice.finish_reason == "length", read, written, reasoned)

    def _complete(self, client: Any, ask: Ask, messages: list[Row]) -> Any:
        settings, refused = self._settings, set(self._refused)
        limit = "max_completion_tokens" if "max_tokens" in refused else "max_tokens"
        options: Row = {limit: max(ask.tokens, settings.reply_tokens) + THINKING_TOKENS * ask.thinking}
        options |= {} if "temperature" in refused else {"temperature": ask.temperature}
        try:
            return client.chat.completions.create(
                model=self._config.model, messages=messages, extra_body=settings.extra, **options
            )
        except self._openai.APIStatusError as error:
            name = getattr(error, "param", None)
            if error.status_code == 400 and name in {"max_tokens", "temperature"} - refused:
                if name == "temperature" and name not in self._refused:
                    notice("The endpoint refuses a temperature, so its replies are sampled at its own.")
                self._refused.add(name)
                return self._complete(client, ask, messages)
            fix = _FIXES.get(error.status_code, "Check the server, the model's context and endpoint.extra")
            problem = str(error)
        except (self._openai.OpenAIError, ValueError) as error:
            problem, fix = str(error), "Check that the server is up, or raise endpoint.seconds or endpoint.retries"
        problem = first_line(Exception(self._redacted(problem)))
        raise ForeknowError(f"{settings.url} failed: {problem}. {fix}. Finished parts are kept; a rerun resumes.")

    def _redacted(self, text: str) -> str:
        return text.replace(self._secret, "[key]") if len(self._secret) >= _SHORTEST_SECRET else text
