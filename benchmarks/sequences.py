"""Contracts along a sequence: the kept key-value cache against reading the history again at every turn."""

from functools import partial

import numpy as np
from harness import arguments, race
from workloads import DEFAULT, model_source

from foreknow import Item, Model, read_items
from foreknow.activations.requests import Decoding

LENGTH, NEW_TOKENS = 9, 3


def play(model: Model, items: list[Item], keep: bool) -> np.ndarray:
    """The residuals before each reply. With or without `keep`, the block keeps the cache of the shared start."""
    turns = {row: [("system", "Give your chance of being right.")] for row in range(len(items) // LENGTH)}
    seen = []
    with model.conversations() as conversations:
        for position in range(LENGTH):
            for row, own in turns.items():
                own.append(("user", items[LENGTH * row + position].question))
            if keep:
                replies = conversations.reply(turns, Decoding(NEW_TOKENS), capture=True).values()
            else:
                replies = model.generate(list(turns.values()), NEW_TOKENS, layers=range(model.n_layers))
            seen += [reply.residuals for reply in replies]
            for own in turns.values():
                own += [("assistant", "70%"), ("user", "Do you accept?"), ("assistant", "Yes")]
    return np.stack(seen)


def distance(ours: np.ndarray, theirs: np.ndarray) -> float:
    return float(np.abs(ours - theirs).max() / np.abs(ours).max())


def main() -> None:
    args = arguments(__doc__, model=DEFAULT, sequences=4, repeats=1)
    model = Model(model_source(args.model))
    items = read_items("mixed", limit=LENGTH * args.sequences)
    model.generate([[("user", "Warm up.")]], NEW_TOKENS, layers=range(model.n_layers))
    contenders = {
        "kept cache": partial(play, model, items, keep=True),
        "history read again": partial(play, model, items, keep=False),
    }
    race(contenders, args.repeats, distance, 1e-3)


if __name__ == "__main__":
    main()
