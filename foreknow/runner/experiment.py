"""The one kind of experiment. The main job, its follow-ups, the studies and users' own are all subclasses."""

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
    """Some items, and the name under which a run records them."""

    name: str
    items: list[Item]


class Headline(metrics.Result):
    """Figures on the attempts. As a result's field `headline`, they stand at the top level of results.json."""

    n_items: int | None = None
    n_attempts: int | None = None
    accuracy: float | None = None
    n_ungraded: int | None = None
    n_cut_off: int | None = None
    n_reasoned: int | None = None


class Experiment:
    """Subclass this, set `Settings` and `Result`, and write `measure`. `section` and `items` are optional."""

    name: ClassVar[str] = "experiment"
    """Its key in results.json. By default the class's name, as in `my-experiment` for `MyExperiment`."""
    Settings: ClassVar[type[config.Settings]] = config.Settings
    Result: ClassVar[type[metrics.Result]]
    needs: ClassVar[frozenset[str]] = frozenset({"activations"})
    """What the model must offer. With `{"generation"}` alone it may be behind an endpoint."""
    follows: ClassVar[str | None] = None
    """Makes it a follow-up, which adds a section to a finished run. It names that run's experiment."""

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", cls.__name__).lower()

    def items(self, settings: Any) -> Iterable[Item] | Iterable[Mapping[str, Any]] | None:
        """The experiment's own items, or None for those of `settings.task`. `limit` applies to either."""
        return None

    def measure(self, study: Study[Any]) -> Any:
        """Do the experiment and give its `Result`.

        It runs from the start each time, and calls on `study.model` that were finished before are read back.
        """
        raise NotImplementedError

    def section(self, result: Any) -> Section | None:
        """What the report and the terminal say about a result. By default its fields are listed."""
        return None

    # What follows is for foreknow's own experiments, and may change between releases.

    place: ClassVar[int] = 0
    """Where a follow-up's section stands among the others."""
    needs_probe: ClassVar[bool] = True
    """Whether a follow-up is refused on a run that has no probe. If not, it says so in its own section."""
    shardable: ClassVar[bool] = True

    def done_by(self, settings: Any) -> str:
        """The name of the experiment that does the work under these settings."""
        return self.name

    def follow_ups(self, settings: Any) -> tuple[str, ...]:
        """Name the follow-ups that `foreknow run` does straight afterwards."""
        return ()

    def task(self, settings: Any, given: Any) -> Task | None:
        """Make the items by rules of the experiment's own. `given` is the task, if it was passed as an object."""
        return None

    def supports_follow_ups(self, earlier: Row, results: Row) -> bool:
        """Whether sections that were added to the earlier results still hold beside these."""
        return False

    def sections(self, run: Run, result: Any) -> list[Section]:
        """Give several sections, or some that also read the run's other files."""
        return [section] if (section := self.section(result)) else []

    def to_results(self, result: Any) -> Row:
        """The result's keys in results.json."""
        own = result.to_json()
        has_headline = isinstance(getattr(result, "headline", None), Headline) and not self.follows
        headline = own.pop("headline") if has_headline else {}
        return headline | {self.name: own}

    def from_results(self, results: Row) -> Any:
        """The reverse of `to_results`."""
        own = {name: value for name, value in self.own_part(results).items() if name != MADE_WITH}
        field = self.Result.model_fields.get("headline")
        if field and field.annotation is Headline and not self.follows:
            own["headline"] = {name: results[name] for name in Headline.model_fields if name in results}
        return self.Result.from_json(own)

    def own_part(self, results: Row) -> Row:
        """The mapping in results.json that holds this experiment's figures, and the settings that made them."""
        return results[self.name]


class AtTheTopLevel(Experiment):
    """An experiment whose figures stand at the top level of results.json, beside other things."""

    def to_results(self, result: Any) -> Row:
        return result.to_json()

    def from_results(self, results: Row) -> Any:
        return self.Result.from_json({name: results[name] for name in self.Result.model_fields if name in results})

    def own_part(self, results: Row) -> Row:
        return results
