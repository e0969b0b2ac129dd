"""Progress and notices. Both go to stderr, so that stdout holds results alone."""

import re
import sys
from typing import Any

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Spell out control characters, so that a file's or a model's text cannot drive the terminal."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def notice(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def progress(label: str | None, total: int, done: int = 0, unit: str = "item") -> Any:
    """A bar with the time left. It redraws rarely when stderr is a log file, and is hidden without a label."""
    from tqdm import tqdm

    interval = 0.2 if sys.stderr.isatty() else 15
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=unit,
        mininterval=interval,
        smoothing=0.1,
        disable=not label,
    )
