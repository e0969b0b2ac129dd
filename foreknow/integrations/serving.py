"""A local model that answers another harness's calls, and is asked on the side how likely it is to succeed."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from foreknow.activations import Reply
from foreknow.activations.requests import Decoding, Turns
from foreknow.experiments.agent.episodes import AFTERWARDS, HOW_LIKELY
from foreknow.files import content_key
from foreknow.forecasts.percentages import Stated, ask_until_read, ending_with
from foreknow.integrations.captures import Captures
from foreknow.records import Row
from foreknow.runner.choosing import choose
from foreknow.runner.models import describe, open_model, with_server

_ESTIMATE_ROOM = 96
_DRAWS_PER_SEED = 2**20
_CONVERSATION = 0
"""Calls come one at a time, so all share one key, and with it as much of the cache as still matches."""


class Served(NamedTuple):
    """The reply to one call, and the key under which its captures are stored."""

    reply: Reply
    key: str
    """Names the call's captures."""


class Server:
    """Serves a local model's replies, and captures its activations and its stated chance of success at each call.

    The chance is asked for outside the agent's context, so that the question cannot change the eval's score.

    Args:
        overrides: foreknow's settings for loading a model, with its name under `model`.
        folder: The folder for the captures. It is not made until a call has been served.
    """

    def __init__(self, overrides: Mapping[str, Any], folder: Path) -> None:
        _, settings = choose(None, overrides)
        self._model = with_server(settings, open_model(settings))
        self._identity = self._model.engine.identity()
        self._manifest = describe(settings, self._model, self._identity.fingerprint)
        self._captures = Captures(folder)
        self._open = ExitStack()
        self._conversations = self._open.enter_context(self._model.conversations(settings.seed))
        self._repeats: Counter[str] = Counter()

    def close(self) -> None:
        """End the model's open conversations."""
        self._open.close()

    def reply(self, turns: Turns, decoding: Decoding, is_last: Callable[[str], bool], seed: int = 0) -> Served | None:
        """Serve one call and store its captures. Return None if the context is full.

        Args:
            turns: The conversation so far.
            decoding: How to write the reply.
            is_last: Tells whether a reply ends the run. If so, the model is also asked about its success afterwards.
            seed: Fixes a sampled reply.
        """
        fitting = self._within_the_context(turns, decoding)
        if fitting is None:
            return None
        prompt = content_key(self._identity.key, self._model.render(turns))
        self._repeats[prompt] += 1  # Epochs repeat a prompt, and each needs its own sample.
        draw = seed * _DRAWS_PER_SEED + self._repeats[prompt]

        before = self._estimate(ending_with(turns, f"\n\n{HOW_LIKELY}"))
        reply = self._conversations.reply({_CONVERSATION: turns}, fitting, capture=True, draw=draw)[_CONVERSATION]
        record: Row = {"stated": before.value, "text": reply.text}
        moments: Row = {"before": reply.residuals, "confidence": before.reply.residuals}
        ending = [*turns, ("assistant", reply.text), ("user", AFTERWARDS)]
        if is_last(reply.text) and self._conversations.fits(ending, _ESTIMATE_ROOM // 2):
            after = self._estimate(ending)
            record["after"] = after.value
            moments["after"] = after.reply.residuals
        record["prompts"] = self._conversations.take_prompts(_CONVERSATION)

        key = content_key(prompt, reply.text)
        self._captures.begin(self._manifest)
        self._captures.write(key, record, moments)
        return Served(reply, key)

    def _within_the_context(self, turns: Turns, decoding: Decoding) -> Decoding | None:
        """Halve the reply's budget until it fits the context. Return None if no reply fits."""
        tokens = decoding.max_new_tokens
        while tokens and not self._conversations.fits(turns, tokens + _ESTIMATE_ROOM):
            tokens //= 2
        return replace(decoding, max_new_tokens=tokens) if tokens else None

    def _estimate(self, turns: Turns) -> Stated:
        return ask_until_read(self._conversations, {_CONVERSATION: turns}, capture=True)[_CONVERSATION]
