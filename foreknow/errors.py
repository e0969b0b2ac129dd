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
    """A sentence that offers the closest known name, or lists them all."""
    names = list(known)
    close = difflib.get_close_matches(name, names, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(names)}."


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote inside ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:300].rstrip(".") if lines else type(error).__name__


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ForeknowError(
            f"This needs the {extra} extra ({first_line(error)}). "
            f'In a checkout of foreknow, run: pip install ".[{extra}]"'
        ) from error
