"""A local model as a player, with its key-value cache kept along each conversation."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from foreknow.activations.chat import BASE_STOP
from foreknow.activations.dialogues import Dialogues
from foreknow.activations.requests import Decoding, Edits, Request
from foreknow.experiments.collection import describe
from foreknow.experiments.players import Ask, Said, Talk, Turns
from foreknow.experiments.stages import Worker
from foreknow.experiments.styles import THINKING_TOKENS
from foreknow.store.files import content_key
from foreknow.store.run import Row
from foreknow.tasks.graders.replies import split_thinking


class Local:
    captures = True

    def __init__(self, worker: Worker) -> None:
        self.worker, self._model = worker, worker.model
        self.key = [*worker.key, self._model._chat.query([("system", "a"), ("user", "b")]).tokens]
        self.part_size = worker.config.part_size or (16 if self._model.device.type == "cpu" else 32)

    def describe(self) -> Row:
        return describe(self.worker)

    def fits(self, turns: Turns, tokens: int) -> bool:
        return len(self._model._chat.query(turns).tokens) + tokens <= (self._model._context or np.inf)

    @contextmanager
    def talking(self) -> Iterator[Talk]:
        with self.worker.engine() as engine:
            yield partial(self._talk, Dialogues(engine))

    def _talk(self, dialogues: Dialogues, conversations: Mapping[Hashable, Turns], ask: Ask) -> list[Said]:
        if not conversations:
            return []
        chat, seed = self._model._chat, self.worker.config.seed
        queries = {key: chat.query(turns, thinking=ask.thinking) for key, turns in conversations.items()}
        if ask.temperature:
            queries = {
                k: replace(q, seed=int(content_key(seed, str(k), ask.draw, q.tokens)[:15], 16))
                for k, q in queries.items()
            }
        stop = (() if ask.thinking else ask.stop) + (() if chat.has_template else (BASE_STOP,))
        request = Request(
            tuple(range(self._model.n_layers)) if ask.capture else (),
            decoding=Decoding(ask.tokens + THINKING_TOKENS * ask.thinking, ask.temperature, stop),
            edit=Edits(ask.push[0], ask.push[1][None], np.ones((len(queries), 1))) if ask.push else None,
        )
        opened = ask.thinking and chat.render([("user", "?")], True).rstrip().endswith("<think>")
        said = []
        for query, reply in zip(queries.values(), dialogues.respond(queries, request, ask.aside), strict=True):
            thought, text = split_thinking(reply.text, opened)
            sizes = len(query.tokens), len(reply.tokens)
            said.append(
                Said(text.strip(), reply.stop == "length", *sizes, bool(thought), reply.activations.get("before"))
            )
        return said
