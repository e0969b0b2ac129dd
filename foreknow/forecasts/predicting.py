"""A saved probe's chances of success for new questions."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from foreknow.config import Given, Settings
from foreknow.forecasts.attempts import TaskPrompt
from foreknow.probes.saved import SavedProbe
from foreknow.records import Item
from foreknow.runner.models import adopt_model, check_model, open_model


def predict(probe: SavedProbe, items: Sequence[Item], given: Mapping[str, Any]) -> np.ndarray:
    """Give each item's chance of success, from one pass that ends at the probe's layer."""
    overrides = {name: str(value) if isinstance(value, Path) else value for name, value in given.items()}
    loaded = adopt_model(overrides)
    settings = Given(probe.config).overridden(overrides).checked(Settings)
    model = open_model(settings, loaded)
    origin = f"this probe was made for ({probe.config['model']})"
    check_model(settings.model, model.fingerprint, probe.fingerprint, origin)
    prompt = TaskPrompt(model, settings, probe.config["attempt"]["style"])
    return probe.chance(model.capture(prompt.queries(items), [probe.layer])[:, 0])
