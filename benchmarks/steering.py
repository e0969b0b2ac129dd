"""A grid of doses and directions at the middle layer, beside one hooked pass per cell."""

from functools import partial

import numpy as np
import torch
from harness import arguments, race
from workloads import DEFAULT, few_shot, model_source, padded, relative_error, tolerance

from foreknow import Model
from foreknow.activations.engine import Engine
from foreknow.activations.requests import Edits
from foreknow.experiments.held_out import random_units

DOSES = (-40, -20, -10, 10, 20, 40)
TOKENS = list(range(100, 164))


def with_foreknow(model: Model, texts: list[str], edits: Edits) -> np.ndarray:
    with Engine(model) as engine:
        return engine.grid([model._chat.query([("raw", text)]) for text in texts], edits, TOKENS).logprobs


@torch.no_grad()
def one_pass_per_cell(model: Model, texts: list[str], edits: Edits) -> np.ndarray:
    inputs, cells = padded(model, texts), []
    for offset in torch.from_numpy(edits.units * edits.amounts[0, :, None]):

        def add(_module: object, _inputs: object, hidden: torch.Tensor, offset: torch.Tensor = offset) -> None:
            hidden[:, -1] += offset.to(hidden)

        with model.module.model.layers[edits.layer].register_forward_hook(add):
            logits = model.module(**inputs, use_cache=False, logits_to_keep=1).logits[:, -1]
        cells.append(logits.float().log_softmax(-1)[:, TOKENS].cpu())
    return torch.stack(cells, 1).numpy()


def main() -> None:
    args = arguments(__doc__, model=DEFAULT, items=4, directions=3, repeats=2)
    model = Model(model_source(args.model))
    texts = few_shot(model, args.items, "contract")
    units = random_units(args.directions, model.module.config.hidden_size, 0).repeat(len(DOSES), axis=0)
    edits = Edits(model.n_layers // 2, units, np.tile(DOSES, (len(texts), args.directions)))
    with_foreknow(model, texts, edits)
    contenders = {"foreknow": with_foreknow, "one hooked, batched pass per cell": one_pass_per_cell}
    work = {name: partial(function, model, texts, edits) for name, function in contenders.items()}
    race(work, args.repeats, relative_error, tolerance(model) / 10)


if __name__ == "__main__":
    main()
