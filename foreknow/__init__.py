"""Does a language model know, before it answers, whether it will succeed, and does it act on that?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from foreknow.activations import Model
    from foreknow.api import (
        causal,
        collect,
        compare,
        controls,
        frontier,
        predict,
        probe,
        profit,
        replay,
        run,
        steer,
        transfer,
    )
    from foreknow.errors import ForeknowError
    from foreknow.records import Attempt, Direction, Forecast, Item
    from foreknow.store import Run
    from foreknow.tasks import read_items

__version__ = "0.1.0"
__all__ = [
    "Attempt",
    "Direction",
    "Forecast",
    "ForeknowError",
    "Item",
    "Model",
    "Run",
    "causal",
    "collect",
    "compare",
    "controls",
    "frontier",
    "predict",
    "probe",
    "profit",
    "read_items",
    "replay",
    "run",
    "steer",
    "transfer",
]

# Names load on first use, so that `import foreknow` and `--help` import nothing heavy.
_HOMES = dict.fromkeys(("Attempt", "Direction", "Forecast", "Item"), "records") | {
    "ForeknowError": "errors",
    "Model": "activations",
    "Run": "store",
    "read_items": "tasks",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'foreknow' has no attribute {name!r}")
    return getattr(import_module(f"foreknow.{_HOMES.get(name, 'api')}"), name)
