"""Progress and notices. Both go to stderr, so that stdout holds results alone."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_INSIDE_ONE_BAR = ContextVar("inside_one_bar", default=False)


def printable(text: str) -> str:
    """Spell out control characters, so that a file's or a model's text cannot drive the terminal."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def notice(text: str) -> None:
    """Print a line for the user on stderr, with control characters spelled out."""
    print(printable(text), file=sys.stderr, flush=True)


def progress(label: str | None, total: int, done: int = 0, unit: str = "item") -> Any:
    """Return a progress bar that shows the time left.

    It redraws rarely when stderr is a log file.

    Args:
        label: The text before the bar. Without one the bar is hidden.
        total: How many units of work there are.
        done: How many of them are already finished.
        unit: The name of one unit.
    """
    from tqdm import tqdm

    interval = 0.2 if sys.stderr.isatty() else 15
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=unit,
        mininterval=interval,
        smoothing=0.1,
        disable=not label or _INSIDE_ONE_BAR.get(),
    )


@contextmanager
def one_bar(label: str, total: int, unit: str = "item") -> Iterator[Any]:
    """Show one bar for a step that makes several calls, and hide the bars of those calls."""
    with progress(label, total, unit=unit) as bar:
        token = _INSIDE_ONE_BAR.set(True)
        try:
            yield bar
        finally:
            _INSIDE_ONE_BAR.reset(token)
