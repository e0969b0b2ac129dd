"""Errors that a user can act on. The command line prints them without a traceback and exits with 2."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class ForeknowError(Exception):
    """Bad input or an unusable environment. The message names the cause and the fix."""


class Undefined(ForeknowError, ValueError):
    """A statistic that these data cannot give, such as an AUROC with one class."""


class Damaged(ForeknowError):
    """A stored file that cannot be read."""


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the closest known name, or else lists them all."""
    names = list(known)
    close = difflib.get_close_matches(name, names, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(names)}."


def first_line(error: BaseException) -> str:
    """Return the first line of a library's error, short enough to quote in a message."""
    lines = str(error).strip().splitlines()
    return lines[0][:300].rstrip(".") if lines else type(error).__name__


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional library, or raise an error that says how to install it.

    Args:
        module: The name to import.
        extra: The extra of foreknow that installs it.
    """
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ForeknowError(
            f"This needs the {extra} extra ({first_line(error)}). "
            f'In a checkout of foreknow, run: pip install ".[{extra}]"'
        ) from error
