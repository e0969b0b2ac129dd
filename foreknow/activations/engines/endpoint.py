"""A model behind an OpenAI-compatible endpoint. The key is read from the environment and goes nowhere else."""

import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from foreknow.activations.engine import Exchange, Identity
from foreknow.activations.requests import Decoding, Edits, Grid, Query, Reply, Request, Turns
from foreknow.config import EndpointConfig
from foreknow.errors import ForeknowError, first_line, import_extra
from foreknow.progress import notice
from foreknow.records import Row
from foreknow.records.thinking import THINKING_TOKENS, split_thinking

_FIXES = {
    401: "Set FOREKNOW_API_KEY to a key for it",
    403: "Set FOREKNOW_API_KEY to a key that may use this model",
    404: "Check --model, and that --endpoint is the base URL, which usually ends in /v1",
    429: "Check your quota, or lower endpoint.concurrency",
}
_SHORTEST_SECRET = 8
"""Local servers take placeholders such as `x`, which must not be cut out of replies."""


class EndpointEngine:
    supports = frozenset({"generation"})
    n_layers = 0
    context: int | None = None
    reply_stops: tuple[str, ...] = ()

    def __init__(self, name: str, settings: EndpointConfig) -> None:
        self._openai = import_extra("openai", "endpoint")
        self.name, self._settings = name, settings
        self._secret = (os.environ.get("FOREKNOW_API_KEY") or os.environ.get("OPENAI_API_KEY") or "none").strip()
        if not (self._secret.isascii() and self._secret.isprintable()):
            raise ForeknowError("The API key holds a line break or a non-ASCII character. Set FOREKNOW_API_KEY again.")
        self._refused: set[str] = set()
        self._client: Any = None

    def identity(self) -> Identity:
        return Identity([self.name, self._settings.model_dump(include={"url", "reply_tokens", "extra"})], "")

    def describe(self) -> Row:
        return {"model": {"endpoint": self._settings.url}}

    def part_size(self, conversations: bool) -> int:
        return 2 * self._settings.concurrency

    def encode(self, turns: Turns, question: str | None = None, thinking: bool = False) -> Query:
        return Query((), turns=tuple(turns), thinking=thinking)

    def text_of(self, query: Query) -> str:
        """The messages as JSON. The server applies its own template to them."""
        return json.dumps(_messages(query), ensure_ascii=False)

    @contextmanager
    def working(self) -> Iterator[None]:
        """The outermost block keeps the connections open."""
        if self._client is not None:
            yield
            return
        settings = self._settings
        # The client backs off and retries on time-outs, 408, 409, 429 and 5xx, and obeys Retry-After.
        self._client = self._openai.OpenAI(
            base_url=settings.url, api_key=self._secret, timeout=settings.seconds, max_retries=settings.retries
        )
        try:
            yield
        finally:
            self._client.close()
            self._client = None

    def respond(self, queries: Sequence[Query], request: Request) -> list[Reply]:
        if request.decoding is None or request.layers or request.edits:
            raise self._only_generates()
        with self.working(), ThreadPoolExecutor(self._settings.concurrency) as pool:
            return list(pool.map(partial(self._reply, request.decoding), queries))

    def grid(self, queries: Sequence[Query], edits: Sequence[Edits], tokens: list[int], divergence: bool) -> Grid:
        raise self._only_generates()

    def exchange(self) -> Exchange:
        return lambda queries, request, _aside: self.respond(list(queries.values()), request)

    def _only_generates(self) -> ForeknowError:
        return ForeknowError("An endpoint gives no activations or scores, and cannot be steered. Use a local model.")

    def _reply(self, decoding: Decoding, query: Query) -> Reply:
        response = self._complete(decoding, _messages(query))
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
        return Reply(
            text.strip(),
            stop="length" if choice.finish_reason == "length" else "end",
            thought=thought,
            reasoned=reasoned,
            prompt_tokens=getattr(usage, "prompt_tokens", None) or 0,
            answer_tokens=getattr(usage, "completion_tokens", None) or 0,
        )

    def _complete(self, decoding: Decoding, messages: list[Row]) -> Any:
        settings, refused = self._settings, set(self._refused)
        limit = "max_completion_tokens" if "max_tokens" in refused else "max_tokens"
        least = settings.reply_tokens + THINKING_TOKENS * decoding.thinking
        options: Row = {limit: max(decoding.max_new_tokens, least)}
        options |= {} if "temperature" in refused else {"temperature": decoding.temperature}
        try:
            return self._client.chat.completions.create(
                model=self.name, messages=messages, extra_body=settings.extra, **options
            )
        except self._openai.APIStatusError as error:
            name = getattr(error, "param", None)
            if error.status_code == 400 and name in {"max_tokens", "temperature"} - refused:
                if name == "temperature" and name not in self._refused:
                    notice("The endpoint refuses a temperature, so its replies are sampled at its own.")
                self._refused.add(name)
                return self._complete(decoding, messages)
            fix = _FIXES.get(error.status_code, "Check the server, the model's context and endpoint.extra")
            problem = str(error)
        except (self._openai.OpenAIError, ValueError) as error:
            problem, fix = str(error), "Check that the server is up, or raise endpoint.seconds or endpoint.retries"
        problem = first_line(Exception(self._redacted(problem)))
        raise ForeknowError(f"{settings.url} failed: {problem}. {fix}. Finished parts are kept; a rerun resumes.")

    def _redacted(self, text: str) -> str:
        return text.replace(self._secret, "[key]") if len(self._secret) >= _SHORTEST_SECRET else text


def _messages(query: Query) -> list[Row]:
    return [{"role": "user" if role == "raw" else role, "content": text} for role, text in query.turns]
