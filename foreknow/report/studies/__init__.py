"""One module per experiment, each with `section(results)` and `figures(results)`."""

from importlib import import_module
from types import ModuleType
from typing import get_args

from foreknow.config.settings import Experiment
from foreknow.errors import ForeknowError

IN_THE_MAIN_JOB = {"confidence": "confidence", "metacognition": "measures"}
"""The module for each section that the main job's results may hold."""
_KNOWN = (*get_args(Experiment), *IN_THE_MAIN_JOB.values(), "compare")


def module(experiment: str) -> ModuleType:
    if experiment not in _KNOWN:
        raise ForeknowError(f"These results are of an unknown experiment, {experiment!r}. Upgrade foreknow.")
    return import_module(f"{__name__}.{experiment.replace('-', '_')}")
