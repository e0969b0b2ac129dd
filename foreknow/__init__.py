"""Does a language model know, before it answers, whether it will succeed, and does it act on that?

Where to start:

- `run` does a whole experiment in a folder, and `Run` reads that folder.
- `Model`, `probes`, `Direction` and `steering_test` are the same steps one at a time, for a notebook.
- `Experiment` is the base class for an experiment of your own.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from foreknow.records import display as _display

if TYPE_CHECKING:
    from foreknow import activations as activations
    from foreknow import circuits as circuits
    from foreknow import metrics as metrics
    from foreknow import probes as probes
    from foreknow.activations import (
        Activations,
        Divergence,
        DoseResponse,
        Expectation,
        Intervention,
        LogOdds,
        Model,
        Reply,
        dose_response,
    )
    from foreknow.aggregate.frames import dataframe
    from foreknow.api import (
        causal,
        collect,
        compare,
        components,
        controls,
        frontier,
        pool,
        predict,
        probe,
        profit,
        replay,
        run,
        run_seeds,
        steer,
        tokens,
        transfer,
    )
    from foreknow.api.labels import probe_activations
    from foreknow.checking import check
    from foreknow.config import Settings
    from foreknow.errors import ForeknowError
    from foreknow.forecasts.attempting import attempt
    from foreknow.forecasts.predicting import Prediction, Predictor
    from foreknow.forecasts.stated_confidence import read_confidence
    from foreknow.integrations.llama_cpp import export_control_vector
    from foreknow.metrics import Estimate, Result
    from foreknow.metrics.effects import Effect
    from foreknow.records import Attempt, Direction, Forecast, Item
    from foreknow.report import Answer, Plot, Section, Table
    from foreknow.runner import Experiment, Study
    from foreknow.steering import SteeringTest, steering_test
    from foreknow.store import Run
    from foreknow.tasks import read_items

__version__ = "0.1.0"

# Names load on first use, so that `import foreknow` and `--help` import nothing heavy.
_NAMES_BY_HOME = {
    "activations": "Activations Divergence DoseResponse Expectation Intervention LogOdds Model Reply dose_response",
    "aggregate.frames": "dataframe",
    "api": "causal collect compare components controls frontier pool predict probe profit replay run run_seeds "
    "steer tokens transfer",
    "api.labels": "probe_activations",
    "checking": "check",
    "config": "Settings",
    "errors": "ForeknowError",
    "forecasts.attempting": "attempt",
    "forecasts.predicting": "Prediction Predictor",
    "forecasts.stated_confidence": "read_confidence",
    "integrations.llama_cpp": "export_control_vector",
    "metrics": "Estimate Result",
    "metrics.effects": "Effect",
    "records": "Attempt Direction Forecast Item",
    "report": "Answer Plot Section Table",
    "runner": "Experiment Study",
    "steering": "SteeringTest steering_test",
    "store": "Run",
    "tasks": "read_items",
}
_PACKAGES = ("activations", "circuits", "metrics", "probes")

__all__ = [
    "Activations",
    "Answer",
    "Attempt",
    "Direction",
    "Divergence",
    "DoseResponse",
    "Effect",
    "Estimate",
    "Expectation",
    "Experiment",
    "Forecast",
    "ForeknowError",
    "Intervention",
    "Item",
    "LogOdds",
    "Model",
    "Plot",
    "Prediction",
    "Predictor",
    "Reply",
    "Result",
    "Run",
    "Section",
    "Settings",
    "SteeringTest",
    "Study",
    "Table",
    "attempt",
    "causal",
    "check",
    "collect",
    "compare",
    "components",
    "controls",
    "dataframe",
    "dose_response",
    "export_control_vector",
    "frontier",
    "pool",
    "predict",
    "probe",
    "probe_activations",
    "profit",
    "read_confidence",
    "read_items",
    "replay",
    "run",
    "run_seeds",
    "steer",
    "steering_test",
    "tokens",
    "transfer",
]


def _load_artist() -> _display.Artist:
    """Import the code that draws runs, sweeps and the like, which only a notebook needs."""
    return import_module("foreknow.api.notebook")


_display.Displayed._load_artist = _load_artist


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"foreknow.{name}")
    for home, names in _NAMES_BY_HOME.items():
        if name in names.split():
            return getattr(import_module(f"foreknow.{home}"), name)
    raise AttributeError(f"module 'foreknow' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES, "__version__"]
