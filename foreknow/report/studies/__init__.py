"""One module per experiment, each with `section(results)` and `figures(results)`."""

from importlib import import_module
from types import ModuleType

from foreknow.errors import ForeknowError

IN_THE_MAIN_JOB = {"confidence": "confidence", "metacognition": "measures"}
"""The module for each section that the main job's results may hold."""
_KNOWN = (
    "confidence",
    "contracts",
    "agent",
    "compare",
    "self-awareness",
    "knowrl",
    "metacognition",
    "familiarity",
    "neurofeedback",
    "frontier",
    "measures",
)


def module(experiment: str) -> ModuleType:
    if experiment not in _KNOWN:
        raise ForeknowError(f"These results are of an unknown experiment, {experiment!r}. Upgrade foreknow.")
    return import_module(f"{__name__}.{experiment.replace('-', '_')}")
