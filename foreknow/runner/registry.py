"""Finds experiments: foreknow's own, those that installed packages register, and those in users' files."""

import importlib.util
import inspect
import pkgutil
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import ValidationError

from foreknow.config import Settings
from foreknow.config.sources import problems
from foreknow.errors import ForeknowError, first_line, suggest
from foreknow.files import content_key
from foreknow.metrics import Result
from foreknow.records import Row
from foreknow.runner.experiment import MADE_WITH, Experiment, Headline

ENTRY_POINTS = "foreknow.experiments"
_TAKEN = {"format_version", "experiment", "model", "task", "basis", "compare", "pooled", "prompt_failed"}
_TAKEN |= {MADE_WITH, *Headline.model_fields}


@cache
def built_in() -> dict[str, type[Experiment]]:
    """Map each name to its experiment: there is one in each module or package in foreknow/experiments."""
    package = import_module("foreknow.experiments")
    found = {}
    for entry in pkgutil.iter_modules(package.__path__):
        (experiment,) = _defined_in(import_module(f"{package.__name__}.{entry.name}"))
        found[experiment.name] = experiment
    return found


def follow_ups(name: str) -> list[type[Experiment]]:
    """List foreknow's own follow-ups of an experiment, in the order of their sections in a report."""
    following = [experiment for experiment in built_in().values() if experiment.follows == name]
    return sorted(following, key=lambda experiment: experiment.place)


def follow_ups_in(results: Row, name: str) -> list[str]:
    """Name the follow-ups that have a section in the results of an experiment: foreknow's own, and then users'."""
    own = [experiment.name for experiment in follow_ups(name) if experiment.name in results]
    users = [key for key, part in results.items() if isinstance(part, dict) and MADE_WITH in part]
    return [*own, *(key for key in users if key != name and key not in own)]


def installed() -> list[str]:
    """Name the experiments that installed packages register."""
    return sorted(entry_points(group=ENTRY_POINTS).names)


def runnable() -> list[str]:
    """Name the experiments that `foreknow run` takes."""
    return [*(name for name, experiment in built_in().items() if not experiment.follows), *installed()]


def is_built_in(experiment: type[Experiment]) -> bool:
    """Tell whether an experiment is one of foreknow's own."""
    return experiment.__module__.startswith("foreknow.")


def find(reference: str) -> type[Experiment]:
    """Find an experiment by its name, or by the path of the Python file that defines it."""
    if reference.endswith(".py"):
        return _from_file(Path(reference))
    if reference in built_in() and not built_in()[reference].follows:
        return built_in()[reference]
    if reference not in installed():
        raise ForeknowError(f"Unknown experiment {reference!r}. {suggest(reference, runnable())}")
    entry = entry_points(group=ENTRY_POINTS)[reference]
    try:
        return checked(entry.load())
    except ForeknowError:
        raise
    except Exception as error:  # A package's code can raise anything.
        raise ForeknowError(
            f"Cannot load the experiment {reference!r} from {entry.value}: {first_line(error)}. Repair its package."
        ) from error


def checked(experiment: Any) -> type[Experiment]:
    """Return a user's experiment class, or refuse it for a mistake that would only show after its model work."""
    if not (inspect.isclass(experiment) and issubclass(experiment, Experiment)):
        raise ForeknowError(f"{experiment!r:.80} is not an experiment. Give a subclass of foreknow.Experiment.")
    title = experiment.__name__
    for attribute, base in (("Settings", Settings), ("Result", Result)):
        own = getattr(experiment, attribute, None)
        if not (inspect.isclass(own) and issubclass(own, base)):
            raise ForeknowError(f"{title}.{attribute} must be a subclass of foreknow.{attribute}. Define it so.")
    for name in ("prompts", "attempt", "probe", "sandbox", "endpoint"):
        if experiment.Settings.model_fields[name].annotation != Settings.model_fields[name].annotation:
            raise ForeknowError(f"Every experiment has a setting {name}. Give that of {title}.Settings another name.")
    if experiment.measure is Experiment.measure:
        raise ForeknowError(f"{title} does nothing yet. Give it a method measure(self, study).")
    if MADE_WITH in experiment.Result.model_fields:
        raise ForeknowError(f"foreknow itself writes {MADE_WITH}. Give that field of {title}.Result another name.")
    if not is_built_in(experiment) and experiment.name in {*built_in(), *_TAKEN}:
        raise ForeknowError(f'The name {experiment.name!r} is taken. Set another in {title}, as name = "mine".')
    if not isinstance(experiment.follows, str | None):
        raise ForeknowError(f"{title}.follows takes an experiment's name, as text. Write it in quotes.")
    if experiment.follows and (
        experiment.follows == experiment.name or not re.fullmatch(r"\w[\w -]*", experiment.name)
    ):
        raise ForeknowError(f"A follow-up needs a name of its own, in letters, digits, _ and -. Set one in {title}.")
    return experiment


def _from_file(path: Path) -> type[Experiment]:
    if not path.is_file():
        raise ForeknowError(f"{path} does not exist. Give the Python file that defines the experiment.")
    spec = importlib.util.spec_from_file_location(f"experiment_{content_key(str(path.resolve()))}", path.resolve())
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # So that it can import its neighbours, as a script can.
    with mistakes_in(path):
        # Compiled here, as a cached .pyc can hide an edit that was made within the same second.
        exec(compile(path.read_bytes(), path.resolve(), "exec", dont_inherit=True), vars(module))
    found = _defined_in(module)
    if len(found) != 1:
        listed = f": {', '.join(experiment.__name__ for experiment in found)}" if found else ""
        raise ForeknowError(f"{path} must define one subclass of foreknow.Experiment, and has {len(found)}{listed}.")
    return checked(found[0])


def _defined_in(module: ModuleType) -> list[type[Experiment]]:
    """List a module's experiments, leaving out those that only serve as a base for another."""
    classes = {value for value in vars(module).values() if inspect.isclass(value) and issubclass(value, Experiment)}
    own = [found for found in classes if f"{found.__module__}.".startswith(f"{module.__name__}.")]
    bases = {base for found in own for base in found.__mro__[1:]}
    return sorted(set(own) - bases, key=str)


def source_file(experiment: type[Experiment]) -> Path | None:
    """Return the file that defines the experiment, or None for a built-in one."""
    return None if is_built_in(experiment) else Path(experiment.measure.__code__.co_filename)


@contextmanager
def mistakes_in(file: Path | None) -> Iterator[None]:
    """Turn a failure in or under a user's file into a message that names its line."""
    try:
        yield
    except Exception as error:
        if file is None:
            raise
        line = _failing_line(error, file)
        if line is None or (isinstance(error, OSError) and error.filename is None):
            raise
        if isinstance(error, ForeknowError):
            raise type(error)(f"{file}, line {line}: {error}") from error
        cause = problems(error) if isinstance(error, ValidationError) else first_line(error)
        raise ForeknowError(
            f"{file}, line {line}: {type(error).__name__}: {cause}. Correct it and run the same command again; "
            "finished model calls are kept."
        ) from error


def _failing_line(error: Exception, file: Path) -> int | None:
    """Return the innermost line of `file` that led to an error, or None if the file had no part in it."""
    if isinstance(error, SyntaxError):
        return error.lineno
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if Path(frame.filename) == file.resolve():
            return frame.lineno
    return None
