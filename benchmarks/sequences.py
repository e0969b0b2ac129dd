"""Contracts along a sequence: the kept key-value cache against reading the history again at every turn."""

from functools import partial

import harness
import numpy as np

from foreknow import Model, read_items
from foreknow.activations.engines.dialogues import Dialogues
from foreknow.activations.engine import Engine
from foreknow.activations.requests import Decoding, Request
from foreknow.config import Config


def main():
    args = harness.arguments(__doc__, model=Config().model, sequences=4, repeats=1)
    model, items = Model(args.model), read_items("mixed", limit=9 * args.sequences)
    request = Request(tuple(range(model.n_layers)), decoding=Decoding(3))

    def play(keep):
        turns, seen = {row: [("system", "Give your chance of being right.")] for row in range(args.sequences)}, []
        with Engine(model) as engine:
            dialogues = Dialogues(engine)
            for position in range(9):
                for row, own in turns.items():
                    own.append(("user", items[9 * row + position].question))
                queries = {row: model._chat.query(own) for row, own in turns.items()}
                replies = (
                    dialogues.respond(queries, request) if keep else engine.respond(list(queries.values()), request)
                )
                seen += [reply.activations["before"] for reply in replies]
                for own in turns.values():
                    own += [("assistant", "70%"), ("user", "Do you accept?"), ("assistant", "Yes")]
        return np.stack(seen)

    with Engine(model) as engine:
        engine.respond([model._chat.query([("user", "Warm up.")])], request)
    contenders = {"kept cache": partial(play, True), "history read again": partial(play, False)}
    harness.race(contenders, args.repeats, lambda a, b: float(np.abs(a - b).max() / np.abs(a).max()), 1e-3)


if __name__ == "__main__":
    main()
