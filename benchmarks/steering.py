"""A grid of doses and directions at the middle layer, beside one hooked pass per cell."""

from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np
import torch
from harness import arguments, race
from workloads import DEFAULT, few_shot, model_source, padded, relative_error, tolerance

from foreknow import Direction, Model
from foreknow.activations import dose_response
from foreknow.activations.readouts import Measured, NextToken, Reading
from foreknow.activations.requests import Query
from foreknow.records.direction import random_units

DOSES = (-40, -20, -10, 10, 20, 40)
TOKENS = list(range(100, 164))


class LogProbabilities(NextToken):
    """Those of all the TOKENS, which check the grid more closely than one number would."""

    def reading(self, model: Model, queries: Sequence[Query]) -> Reading:
        return Reading(queries, TOKENS, lambda grid: Measured(grid.logprobs))


def with_foreknow(model: Model, texts: list[str], directions: dict[str, Direction]) -> np.ndarray:
    response = dose_response(model, texts, directions, readout=LogProbabilities(), doses=DOSES, controls=0)
    return response.values.reshape(len(texts), -1, len(TOKENS))


@torch.no_grad()
def one_pass_per_cell(model: Model, texts: list[str], directions: dict[str, Direction]) -> np.ndarray:
    inputs, cells = padded(model, texts), []
    for direction, dose in product(directions.values(), DOSES):
        offset = torch.from_numpy(direction.offset(dose))

        def add(_module: object, _inputs: object, hidden: torch.Tensor, offset: torch.Tensor = offset) -> None:
            hidden[:, -1] += offset.to(hidden)

        with model.module.model.layers[direction.layer].register_forward_hook(add):
            logits = model.module(**inputs, use_cache=False, logits_to_keep=1).logits[:, -1]
        cells.append(logits.float().log_softmax(-1)[:, TOKENS].cpu())
    return torch.stack(cells, 1).numpy()


def main() -> None:
    args = arguments(__doc__, model=DEFAULT, items=4, directions=3, repeats=2)
    model = Model(model_source(args.model))
    texts = few_shot(model, args.items, "contract")
    units, layer = random_units(args.directions, model.module.config.hidden_size, 0), model.n_layers // 2
    directions = {str(number): Direction.from_array(unit, layer, spread=1) for number, unit in enumerate(units)}
    with_foreknow(model, texts, directions)
    contenders = {"foreknow": with_foreknow, "one hooked, batched pass per cell": one_pass_per_cell}
    work = {name: partial(function, model, texts, directions) for name, function in contenders.items()}
    race(work, args.repeats, relative_error, tolerance(model) / 10)


if __name__ == "__main__":
    main()
