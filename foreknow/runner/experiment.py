"""The base class of every experiment: the main job, its follow-ups, the other built-in ones and users' own."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from foreknow import config, metrics
from foreknow.records import Item, Row
from foreknow.store.sameness import MADE_WITH

if TYPE_CHECKING:
    from foreknow.report import Section
    from foreknow.runner.study import Study
    from foreknow.store import Run


class Task(NamedTuple):
    """A list of items, with the name under which a run records them."""

    name: str
    items: list[Item]


class Headline(metrics.Result):
    """The counts and the accuracy of an experiment's attempts.

    If a `Result` has one in a field called `headline`, these figures are written at the top level of results.json.
    """

    n_items: int | None = None
    n_attempts: int | None = None
    accuracy: float | None = None
    n_ungraded: int | None = None
    n_cut_off: int | None = None
    n_reasoned: int | None = None


class Experiment:
    """The base class of an experiment. Subclass it, set `Settings` and `Result`, and write `measure`.

    `foreknow.run` then gives the experiment a run folder, model calls that are stored and resume, and a report.
    Override `section` to choose what the report says, and `items` to bring your own items.
    """

    name: ClassVar[str] = "experiment"
    """The experiment's key in results.json. By default it comes from the class: `my-test` for `MyTest`."""
    Settings: ClassVar[type[config.Settings]] = config.Settings
    Result: ClassVar[type[metrics.Result]]
    needs: ClassVar[frozenset[str]] = frozenset({"activations"})
    """What the model must offer. With `{"generation"}` alone it may be behind an endpoint."""
    follows: ClassVar[str | None] = None
    """The name of another experiment. If it is set, this is a follow-up: it adds a section to a run of that one."""

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", cls.__name__).lower()

    def items(self, settings: Any) -> Iterable[Item] | Iterable[Mapping[str, Any]] | None:
        """Return the experiment's own items, or None to use `settings.task`. The setting `limit` applies to either."""
        return None

    def measure(self, study: Study[Any]) -> Any:
        """Do the experiment, and return an instance of its `Result`.

        A repeated command runs this from the start. Calls on `study.model` that had finished are read from the folder.

        Args:
            study: Gives the `settings`, the `items` and the `model`.
        """
        raise NotImplementedError

    def section(self, result: Any) -> Section | None:
        """Return what the report and the terminal say about a result. With None, its fields are listed."""
        return None

    # What follows is for foreknow's own experiments, and may change between releases.

    place: ClassVar[int] = 0
    """Orders the follow-ups' sections in a report: the lowest comes first."""
    needs_probe: ClassVar[bool] = True
    """Whether this follow-up is refused on a run without a probe. If False, it must handle that case itself."""
    shardable: ClassVar[bool] = True
    """Whether `--shard` may split its model work between processes."""

    def done_by(self, settings: Any) -> str:
        """Name the experiment that does the work under these settings. An experiment may hand over to another."""
        return self.name

    def follow_ups(self, settings: Any) -> tuple[str, ...]:
        """Name the follow-ups that `foreknow run` does straight afterwards."""
        return ()

    def task(self, settings: Any, given: Any) -> Task | None:
        """Build the task by the experiment's own rules, or return None to have it read in the usual way.

        Args:
            settings: The run's settings.
            given: The task, if the user passed it as an object. Otherwise None.
        """
        return None

    def supports_follow_ups(self, earlier: Row, results: Row) -> bool:
        """Tell whether the follow-ups that were added to the `earlier` results are still valid for the new ones."""
        return False

    def sections(self, run: Run, result: Any) -> list[Section]:
        """Return all the report's sections for a result. Override this to give several, or to read the run's files."""
        return [section] if (section := self.section(result)) else []

    def to_results(self, result: Any) -> Row:
        """Return the entries that a result adds to results.json."""
        own = result.to_json()
        has_headline = isinstance(getattr(result, "headline", None), Headline) and not self.follows
        headline = own.pop("headline") if has_headline else {}
        return headline | {self.name: own}

    def from_results(self, results: Row) -> Any:
        """Rebuild the experiment's `Result` from the content of results.json."""
        own = {name: value for name, value in self.own_part(results).items() if name != MADE_WITH}
        field = self.Result.model_fields.get("headline")
        if field and field.annotation is Headline and not self.follows:
            own["headline"] = {name: results[name] for name in Headline.model_fields if name in results}
        return self.Result.from_json(own)

    def own_part(self, results: Row) -> Row:
        """Return the mapping in results.json that holds this experiment's figures and the settings that made them."""
        return results[self.name]


class AtTheTopLevel(Experiment):
    """An experiment whose figures are at the top level of results.json, and not under its name."""

    def to_results(self, result: Any) -> Row:
        """Return the result's own fields, each of which becomes a key of results.json."""
        return result.to_json()

    def from_results(self, results: Row) -> Any:
        """Rebuild the `Result` from those top-level keys that are its fields."""
        return self.Result.from_json({name: results[name] for name in self.Result.model_fields if name in results})

    def own_part(self, results: Row) -> Row:
        """Return the whole of the results, since the figures are at the top level."""
        return results
