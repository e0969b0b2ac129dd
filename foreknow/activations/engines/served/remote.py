"""Has tokens written by a server: llama.cpp's, or one with vLLM's completions API."""

import math
from collections.abc import Sequence
from multiprocessing.pool import ThreadPool
from threading import Lock
from typing import Any

from foreknow.activations.chat import common_length
from foreknow.activations.engines.api import Api
from foreknow.activations.engines.served.writer import Ask, Receive, Written
from foreknow.config import ServerConfig
from foreknow.errors import ForeknowError
from foreknow.records import Row

_FIXES = {
    400: "Check that the server holds this model, with a context that fits each prompt and its answer",
    401: "Set FOREKNOW_SERVER_KEY to the server's key",
    403: "Set FOREKNOW_SERVER_KEY to the server's key",
    404: "Check that --server is the base URL, which usually ends in /v1",
    429: "Lower server.concurrency",
}
_WHOLE_DISTRIBUTION = {"top_p": 1.0, "top_k": 0, "min_p": 0.0, "frequency_penalty": 0.0, "presence_penalty": 0.0}
"""Both servers have defaults of their own for these, from their flags or from the checkpoint."""
_LISTING_SECONDS = 30
_PARSE_NOTHING = '{"parsers": [{"type": "epsilon"}], "rules": {}, "root": 0}'
"""llama.cpp's usual parser of replies fails the whole request if the text begins or ends inside a character."""


class RemoteWriter:
    """A `Writer` behind a URL. The key, if the server needs one, comes from FOREKNOW_SERVER_KEY."""

    def __init__(self, settings: ServerConfig, local_name: str) -> None:
        if settings.holds_hashes:
            raise ForeknowError(
                "A run stores only a hash of an unusual URL, as it may hold a key. Give --server again."
            )
        self._settings, self._api = settings, Api(settings, "FOREKNOW_SERVER_KEY")
        card = self._chosen(self._listed_models(), local_name)
        self._model, self._is_llama_cpp = card["id"], card.get("owned_by") == "llamacpp"
        self.name = f"{self._api.redacted(self._model)} at {settings.shown_url}"
        # llama.cpp gives the size of the weights, which changes with their quantisation.
        size = card["meta"].get("size") if isinstance(card.get("meta"), dict) else None
        self.key: Row = {name: card.get(name) for name in ("id", "owned_by", "root", "parent")}
        self.key |= {"url": settings.shown_url, "size": size}

    def write(self, asks: Sequence[Ask], receive: Receive) -> None:
        """Keep many requests in flight, so that the server can batch them. The first failure ends all."""
        turn = Lock()

        def finish(row: int) -> None:
            ask: Ask | None = asks[row]
            while ask is not None:
                written = self._complete(client, ask)
                with turn:
                    ask = receive(row, written)

        # This pool's threads, unlike an executor's, do not keep a failed or interrupted program from ending.
        with self._api.new_client() as client, ThreadPool(min(self._settings.concurrency, len(asks))) as pool:
            list(pool.imap_unordered(finish, range(len(asks))))

    def _listed_models(self) -> list[Row]:
        with self._api.new_client() as client:
            body = self._send(client.get, "/models", options={"timeout": _LISTING_SECONDS})
        cards = body.get("data")
        if not (cards and isinstance(cards, list) and all(map(_is_a_card, cards))):
            raise self._api.failure("it listed no models", _FIXES[404])
        return cards

    def _chosen(self, cards: list[Row], local_name: str) -> Row:
        wanted = self._settings.model
        for card in cards:
            if card["id"] == (wanted or local_name) or (not wanted and len(cards) == 1):
                return card
        names = ", ".join(card["id"] for card in cards)
        raise self._api.failure(f"it has no model {wanted or local_name}, only {names}", "Set server.model to one")

    def _complete(self, client: Any, ask: Ask) -> Written:
        body = {"model": self._model, "prompt": ask.tokens, "temperature": ask.temperature, "seed": ask.seed}
        if self._is_llama_cpp:
            # Its /v1/completions leaves out every token that ends inside a character.
            path = f"{str(self._settings.url).rstrip('/').removesuffix('/v1')}/completion"
            fields, read = _llama_cpp_fields(ask), _read_llama_cpp
        else:
            path, fields, read = "/completions", _vllm_fields(ask), _read_vllm
        response = self._send(client.post, path, body=body | _WHOLE_DISTRIBUTION | fields)
        try:
            written = read(response)
            is_sound = all(type(token) is int for token in written.tokens) and all(map(math.isfinite, written.logprobs))
        except _Unfinished as error:
            raise self._api.failure(str(error), "Check the server's log, and the size of its context") from None
        except (AttributeError, LookupError, TypeError, ValueError):
            is_sound = False
        if not is_sound:
            problem = "it did not give the numbers and the log-probabilities of its tokens"
            raise self._api.failure(problem, "Use vLLM's server or llama.cpp's")
        return written

    def _send(self, method: Any, path: str, **arguments: Any) -> Row:
        """Make one request, and return its JSON. Anything but a success is an error."""
        try:
            body = method(path, cast_to=object, **arguments)
        except self._api.openai.APIStatusError as error:
            problem, fix = str(error), _FIXES.get(error.status_code, "Check the server's log")
        except (self._api.openai.OpenAIError, ValueError) as error:
            problem, fix = str(error), "Check that the server is up, or raise server.seconds"
        else:
            if not isinstance(body, dict):
                problem, fix = "it did not answer in JSON", _FIXES[404]
            elif body.get("error"):
                problem, fix = str(body["error"]), "Check the server's log"
            else:
                return body
        raise self._api.failure(problem, fix)


class _Unfinished(Exception):
    """Raised when a server reports success for an answer that it gave up on, or whose prompt it shortened."""


def _is_a_card(card: Any) -> bool:
    return isinstance(card, dict) and isinstance(card.get("id"), str)


def _vllm_fields(ask: Ask) -> Row:
    return {
        "max_tokens": ask.most,
        "stop_token_ids": ask.end_tokens,
        "repetition_penalty": 1.0,
        "watermarking": False,
        "logprobs": 0,
        "return_token_ids": True,
    }


def _read_vllm(response: Row) -> Written:
    (choice,) = response["choices"]
    if choice["finish_reason"] not in ("stop", "length"):
        raise _Unfinished(f"an answer ended with the reason {choice['finish_reason']!r}")
    tokens, logprobs = choice["token_ids"], choice["logprobs"]["token_logprobs"]
    if len(tokens) != len(logprobs):
        raise ValueError
    return Written(tokens, logprobs, str(choice["text"]))


def _llama_cpp_fields(ask: Ask) -> Row:
    return {
        "n_predict": ask.most,
        "samplers": ["temperature"],
        "dynatemp_range": 0.0,
        "mirostat": 0,
        "n_probs": 1,
        "return_tokens": True,
        "chat_parser": _PARSE_NOTHING,
    }


def _read_llama_cpp(response: Row) -> Written:
    """Read a response of /completion, which has no log-probability for a token that ends inside a character."""
    if response["truncated"]:
        raise _Unfinished("a prompt and its answer did not fit its context")
    tokens, scored = response["tokens"], response.get("completion_probabilities", [])
    known = common_length(tuple(tokens), tuple(entry["id"] for entry in scored))
    return Written(tokens, [entry["logprob"] for entry in scored[:known]], str(response["content"]))
