"""Tells whether new results differ from the earlier ones in anything that matters."""

import json
import math
from pathlib import Path
from typing import Any

MADE_WITH = "made_with"
"""The key, in each section of results.json, of the settings that made it."""


def same_figures(earlier: Any, now: Any) -> bool:
    """Tell whether `now` holds all that `earlier` does, apart from rounding, settings and the folders of models."""
    if isinstance(earlier, dict) and isinstance(now, dict):
        names = [name for name in earlier if name != MADE_WITH]
        return all(name in now and same_figures(earlier[name], now[name]) for name in names)
    if isinstance(earlier, list) and isinstance(now, list | tuple):
        return len(earlier) == len(now) and all(map(same_figures, earlier, now))
    if isinstance(earlier, float) and isinstance(now, float):
        return math.isclose(earlier, now, rel_tol=1e-5, abs_tol=1e-12)
    if isinstance(earlier, str) and isinstance(now, str) and Path(earlier).is_absolute():
        return Path(earlier).name == Path(now).name
    return earlier == now


def same_content(file: Path, content: bytes) -> bool:
    """Tell whether writing `content` over a file would lose nothing."""
    stored = file.read_bytes()
    if stored == content or file.suffix != ".json":
        return stored == content
    try:
        return same_figures(json.loads(stored), json.loads(content))
    except ValueError:
        return False
