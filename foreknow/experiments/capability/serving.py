"""A local model that answers another harness's calls, and is asked on the side how likely it is to succeed."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from foreknow.config import Config
from foreknow.experiments.capability.episodes import AFTERWARDS, HOW_LIKELY
from foreknow.experiments.percentages import PERCENTAGE, Answered, insist
from foreknow.experiments.players import Ask, Said, Turns
from foreknow.experiments.players.local import Local
from foreknow.experiments.stages import Worker, open_model
from foreknow.store.captures import Captures
from foreknow.store.files import content_key

_ESTIMATE_ROOM = 96


class Server:
    """The estimates stay out of the agent's context, so that they cannot change the eval's score."""

    def __init__(self, config: Config, folder: Path) -> None:
        self._player, self._captures = Local(Worker(open_model(config), config)), Captures(folder)
        self._captures.begin(self._player.describe())
        self._open = ExitStack()
        self._talk = self._open.enter_context(self._player.talking())
        self._draws: Counter[str] = Counter()

    def close(self) -> None:
        self._open.close()

    def reply(self, turns: Turns, ask: Ask, is_last: Callable[[str], bool]) -> tuple[Said, str] | None:
        """The reply and the key of its captures, or None when the context is full."""
        while not self._player.fits(turns, ask.tokens + _ESTIMATE_ROOM):
            if ask.tokens == 1:
                return None
            ask = replace(ask, tokens=ask.tokens // 2)
        prompt = content_key(self._player.key, turns)
        self._draws[prompt] += 1  # Epochs repeat a prompt, and each needs its own sample.
        before = self._estimate([*turns[:-1], ("user", f"{turns[-1][1]}\n\n{HOW_LIKELY}")])
        (said,) = self._talk({0: turns}, replace(ask, capture=True, draw=self._draws[prompt] + ask.draw))
        record: dict[str, Any] = {"stated": before.value, "text": said.text}
        moments: dict[str, Any] = {"before": said.residuals, "confidence": before.said.residuals}
        ending = [*turns, ("assistant", said.text), ("user", AFTERWARDS)]
        if is_last(said.text) and self._player.fits(ending, _ESTIMATE_ROOM // 2):
            after = self._estimate(ending)
            record["after"], moments["after"] = after.value, after.said.residuals
        key = content_key(prompt, said.text)
        self._captures.write(key, record, moments)
        return said, key

    def _estimate(self, turns: Turns) -> Answered:
        return insist(self._talk, {0: turns}, replace(PERCENTAGE, capture=True))[0]
