"""A model behind an OpenAI-compatible endpoint. The key is read from the environment and goes nowhere else."""

import json
import re
import time
from collections.abc import Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from threading import RLock
from typing import Any

from foreknow.activations.engine import GENERATION_ONLY, Exchange, Identity
from foreknow.activations.engines.api import Api
from foreknow.activations.engines.completions import NotACompletion, ServerFailed, is_filtered_prompt, read_completion
from foreknow.activations.requests import Decoding, Edits, Grid, Query, Reply, Request, Turns
from foreknow.activations.stops import text_before_stop
from foreknow.config import EndpointConfig
from foreknow.errors import ForeknowError
from foreknow.progress import notice
from foreknow.records import Row
from foreknow.records.thinking import THINKING_TOKENS

_FIXES = {
    401: "Set FOREKNOW_API_KEY to a key for it",
    403: "Set FOREKNOW_API_KEY to a key that may use this model",
    404: "Check --model, and that --endpoint is the base URL, which usually ends in /v1",
    429: "Check your quota, or lower endpoint.concurrency",
}
_IF_REFUSED = {
    "max_tokens": "",
    "temperature": "The endpoint refuses a temperature, so its replies are sampled at its own.",
    "seed": "The endpoint refuses a seed, so its samples cannot be drawn again.",
}
"""The request fields that some servers refuse, each with what the user must then be told."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 8.0
"""Seconds between two tries, after an error inside a response that claimed success."""


class EndpointEngine:
    """An `Engine` that sends each prompt to a chat completions API. It can only generate."""

    supports = GENERATION_ONLY
    chat = network = None
    n_layers = 0
    context: int | None = None
    reply_stops: tuple[str, ...] = ()

    def __init__(self, name: str, settings: EndpointConfig) -> None:
        if settings.holds_hashes:
            raise ForeknowError(
                "A run stores only a hash of an endpoint's unusual URL or extra fields, as they may hold a key. "
                "Give --endpoint and endpoint.extra again."
            )
        self._api = Api(settings, "FOREKNOW_API_KEY")
        self.name, self._settings = name, settings
        self._refused: set[str] = set()
        self._told: set[str] = set()
        self._client: Any = None
        self._lock = RLock()

    def identity(self) -> Identity:
        """Identify the model by its name, the URL and the settings that affect replies. It has no fingerprint."""
        stored = self._settings.to_json()
        return Identity([self.name, {name: stored[name] for name in ("url", "reply_tokens", "extra")}], "")

    def describe(self) -> Row:
        """Return the manifest's entry for the endpoint: its URL, with any possible secret hashed."""
        return {"model": {"endpoint": self._settings.shown_url}}

    def part_size(self, conversations: bool) -> int:
        """Return how many prompts are sent between two saves: two rounds of concurrent requests."""
        return 2 * self._settings.concurrency

    def encode(self, turns: Turns, question: str | None = None, thinking: bool = False) -> Query:
        """Make a query that holds the turns as they are, since the server does the tokenizing."""
        return Query((), turns=tuple(turns), thinking=thinking)

    def text_of(self, query: Query) -> str:
        """Return a query's messages as JSON. The server applies its own template to them."""
        return json.dumps(_messages(query), ensure_ascii=False)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Keep the connections open until the outermost block ends. Other threads wait their turn."""
        with self._lock:
            if self._client is not None:
                yield
                return
            self._client = self._api.new_client()
            try:
                yield
            finally:
                self._client.close()
                self._client = None

    def respond(self, queries: Sequence[Query], request: Request) -> list[Reply]:
        """Have the server write a reply to each query, several at a time. Any other request is refused."""
        if request.decoding is None or request.layers or request.edits:
            raise self._only_generates()
        with self.working(), ThreadPoolExecutor(self._settings.concurrency) as pool:
            replies = list(pool.map(partial(self._reply, request.decoding), queries))
        if any(reply.text and not reply.answer_tokens for reply in replies):
            self._tell_once(
                "The endpoint does not count its tokens, so the replies' lengths are unknown, and show as 0."
            )
        if any(reply.missing for reply in replies):
            self._tell_once("The endpoint filtered or refused some prompts. Their replies are missing, not wrong.")
        return replies

    def grid(self, queries: Sequence[Query], edits: Sequence[Edits], tokens: list[int], divergence: bool) -> Grid:
        """Refuse, since an endpoint gives no scores and cannot be steered."""
        raise self._only_generates()

    def exchange(self) -> Exchange:
        """Return the function that continues conversations. Each turn sends the whole conversation again."""
        return self._next_turns

    def _next_turns(self, queries: Mapping[Hashable, Query], request: Request, _aside: bool) -> list[Reply]:
        """Continue conversations without their stop patterns, which only small local models need to end a turn."""
        whole = request.decoding and replace(request.decoding, stop=())
        return self.respond(list(queries.values()), replace(request, decoding=whole))

    def _only_generates(self) -> ForeknowError:
        return ForeknowError("An endpoint gives no activations or scores, and cannot be steered. Use a local model.")

    def _reply(self, decoding: Decoding, query: Query) -> Reply:
        """Ask until the server gives a reply or withholds one. An error is never taken for a reply."""
        for earlier_tries in range(self._settings.retries + 1):
            if earlier_tries:
                time.sleep(min(_FIRST_PAUSE * 2 ** (earlier_tries - 1), _LONGEST_PAUSE))
            try:
                reply = read_completion(self._post(decoding, query))
            except ServerFailed as error:
                problem = str(error)
            except NotACompletion:
                fix = "Check that --endpoint is the base URL of an OpenAI-compatible API"
                raise self._api.failure("it did not answer with a chat completion", fix) from None
            else:
                reply.text, reply.thought = self._api.redacted(reply.text), self._api.redacted(reply.thought)
                return _ended_at_a_stop(reply, decoding)
        raise self._api.failure(problem, "Check the server, or raise endpoint.retries")

    def _post(self, decoding: Decoding, query: Query) -> Any:
        """Send one request, and give the response's JSON. A field that the server refuses is left out from then on."""
        fields = self._fields(decoding, query)
        body = {"model": self.name, "messages": _messages(query)} | fields | self._settings.extra
        try:
            return self._client.post("/chat/completions", body=body, cast_to=object)
        except self._api.openai.APIStatusError as error:
            if is_filtered_prompt(error.body):
                return {"error": error.body}
            if name := _refused_field(error, fields):
                self._refused.add(name)
                self._tell_once(_IF_REFUSED[name])
                return self._post(decoding, query)
            problem = str(error)
            fix = _FIXES.get(error.status_code, "Check the server, the model's context and endpoint.extra")
        except json.JSONDecodeError:
            raise NotACompletion from None
        except (self._api.openai.OpenAIError, ValueError) as error:
            problem, fix = str(error), "Check that the server is up, or raise endpoint.seconds or endpoint.retries"
        raise self._api.failure(problem, fix)

    def _fields(self, decoding: Decoding, query: Query) -> Row:
        """Return the request's fields that say how to write the reply, without those that the server has refused."""
        least = self._settings.reply_tokens + THINKING_TOKENS * decoding.thinking
        limit = "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens"
        fields: Row = {limit: max(decoding.max_new_tokens, least), "temperature": decoding.temperature}
        if decoding.temperature:
            fields["seed"] = query.seed % 2**31
        return {name: value for name, value in fields.items() if name not in self._refused - {limit}}

    def _tell_once(self, text: str) -> None:
        if text and text not in self._told:
            self._told.add(text)
            notice(text)


def _refused_field(error: Any, fields: Row) -> str | None:
    """Name the field of the request that an error blames, if the request can do without it."""
    if error.status_code not in (400, 422):
        return None
    if error.param in fields.keys() & _IF_REFUSED.keys():
        return error.param
    # Servers that do not know a seed at all name it only in their message.
    return "seed" if "seed" in fields and re.search(r"\bseed\b", str(error)) else None


def _ended_at_a_stop(reply: Reply, decoding: Decoding) -> Reply:
    """Cut a reply at its first stop pattern. A server takes no patterns, and would also stop inside a thought."""
    kept = text_before_stop(reply.text, decoding.stop)
    return reply if kept is None else replace(reply, text=kept.rstrip(), stop="end")


def _messages(query: Query) -> list[Row]:
    return [{"role": "user" if role == "raw" else role, "content": text} for role, text in query.turns]
