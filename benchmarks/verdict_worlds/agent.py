"""Worlds for the rules of `agent`: 90 runs on 30 functions, with forecasts at step 1 and at the last step."""

from functools import partial

import numpy as np

from foreknow.experiments.agent.verdicts import Outcomes, judge_steps, keeps_working
from foreknow.metrics.verdicts import Finding
from foreknow.records import Forecast
from verdict_worlds import World

N_RUNS = 90
GROUPS = np.arange(N_RUNS) // 3
RULES = {"says": "says", "represents": "represents", "gains more": "probe_gains_more"}


def simulate(
    rng: np.random.Generator,
    words: tuple[float, float],
    probe: tuple[float, float] | None,
    rules: tuple[str, ...] = tuple(RULES),
) -> dict[str, Finding]:
    """Draw runs whose forecasts separate the outcomes by so many standard deviations, first and last.

    Without `probe`, the probe comes to read only the length of the run, which tells the outcome.
    """

    def noise() -> np.ndarray:
        return 0.6 * rng.normal(size=N_RUNS // 3)[GROUPS] + 0.8 * rng.normal(size=N_RUNS)

    y = noise() > 0
    n_steps = np.round(4 + noise() - (0 if probe else 1.5 * y)).clip(1, 6).astype(int)
    lasting = {"verbal": noise(), "probe": noise()}
    first, last = {}, {}
    for source, separations in (("verbal", words), ("probe", probe or (0, 0))):
        for at_step, separation in zip((first, last), separations, strict=True):
            at_step[source] = Forecast(source, "during", separation * y + 0.8 * lasting[source] + 0.6 * noise(), False)
    if probe is None:
        last["probe"] = Forecast("probe", "during", 0.1 * noise() - n_steps, False)
    findings = judge_steps(Outcomes(y, GROUPS, n_steps, 5, 0), first, last, keeps_working(n_steps, y))
    return {rule: getattr(findings, RULES[rule]) for rule in rules}


WORLDS = [
    World("Both forecasts stay at an AUROC of 0.70", partial(simulate, words=(0.74, 0.74), probe=(0.74, 0.74))),
    World("Both rise from 0.30 to chance", partial(simulate, words=(-0.74, 0), probe=(-0.74, 0))),
    World("Both rise from 0.60 to 0.76", partial(simulate, words=(0.36, 1), probe=(0.36, 1), rules=("gains more",))),
    World("The probe comes to read only the run's length", partial(simulate, words=(0, 0), probe=None)),
    World(
        "Stated confidence rises from 0.55 to 0.85",
        partial(simulate, words=(0.18, 1.47), probe=(0, 0), rules=("says",)),
        planted=True,
    ),
    World(
        "Only the probe rises, from 0.55 to 0.85",
        partial(simulate, words=(0, 0), probe=(0.18, 1.47), rules=("represents", "gains more")),
        planted=True,
    ),
]
