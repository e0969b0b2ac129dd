"""A run's report, made from its stored results. The code of a user's experiment is never run from a folder."""

from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from foreknow.errors import ForeknowError
from foreknow.files import FORMAT_VERSION, check_format, damaged, read_json, write_json
from foreknow.records import Row
from foreknow.report import Section, Table
from foreknow.report.listing import listed_section
from foreknow.report.page import write_page
from foreknow.report.tables import listed_fields
from foreknow.runner import Experiment, registry
from foreknow.runner.experiment import MADE_WITH
from foreknow.store import Run
from foreknow.store.run import RESULTS_OF, RUN_AGAIN


def write_report(run: Run, experiment: Experiment | None = None, result: Any = None) -> None:
    """A user's `experiment` describes its `result` now, and what it says is kept for later commands."""
    results, versions = run.results(), run.manifest["versions"]
    made_with = None if run.experiment in registry.built_in() else results[run.experiment].get(MADE_WITH)
    overview = f"{_models(made_with) if made_with else results['model']} on {results['task']}"
    footer = (
        f"{', '.join(f'{name} {version}' for name, version in versions.items())}. The numbers and the settings "
        "that made them are in results.json, the tables in tables/ and the figures in figures/."
    )
    if experiment is None or registry.is_built_in(type(experiment)):
        write_page(run.path, sections_of(run), overview, footer)
        return
    with registry.mistakes_in(registry.source_file(type(experiment))):
        section = experiment.section(result) or _listing(experiment.name, results)
        if not isinstance(section, Section):
            raise ForeknowError(f"{type(experiment).__name__}.section gave {section!r:.60}. Return a Section.")
        write_json(run.path / "section.json", {"format_version": FORMAT_VERSION} | section.to_json())
        write_page(run.path, [_with_origin(section, results[experiment.name])], overview, footer)


def sections_of(run: Run) -> list[Section]:
    """The run's first section, those of its follow-ups, and then its others."""
    results = run.results()
    if run.experiment not in registry.built_in():
        return [_users_section(run, results)]
    first, *others = own_sections(run, run.experiment)
    following = [kind.name for kind in registry.follow_ups(run.experiment) if kind.name in results]
    return [first, *(section for name in following for section in own_sections(run, name)), *others]


def own_sections(run: Run, name: str) -> list[Section]:
    """Of one of foreknow's own experiments."""
    experiment, results = registry.built_in()[name](), run.results()
    try:
        result = experiment.from_results(results)
    except (ValidationError, KeyError):
        stored = experiment.own_part(results)
        first, others = listed_section(name, {k: v for k, v in stored.items() if k != MADE_WITH}), []
    else:
        first, *others = experiment.sections(run, result) or [_listing(name, results)]
    part = experiment.own_part(results)
    if MADE_WITH not in part and not experiment.follows:
        # The first release kept the settings in the manifest alone.
        manifest = run.manifest.get(RESULTS_OF, run.manifest)
        hardware = {key: manifest.get(key) for key in ("dtype", "device")}
        part = {MADE_WITH: manifest["config"] | manifest["model"] | hardware}
    return [_with_origin(first, part), *others]


def _users_section(run: Run, results: Row) -> Section:
    file = run.path / "section.json"
    lost = f"section.json is missing, so the result's fields are listed. {RUN_AGAIN}."
    section = replace(_listing(run.experiment, results), cautions=[lost])
    if file.is_file():
        stored = read_json(file, fix=RUN_AGAIN)
        check_format(stored, file)
        try:
            section = Section.from_json(stored)
        except (KeyError, TypeError, ValueError) as error:
            raise damaged(file, error, RUN_AGAIN) from error
    return _with_origin(section, results[run.experiment])


def _listing(name: str, results: Row) -> Section:
    figures = {key: value for key, value in results[name].items() if key != MADE_WITH}
    return Section(name, tables=[Table("Result", [["field", "value"], *listed_fields(figures)])])


def _models(settings: Row) -> str:
    """An experiment that only uses other models never loads the one of its settings."""
    others = list(settings.get("other_models", ()))
    own = not others or settings.get("fingerprint") or settings["endpoint"]["url"]
    return " and ".join([settings["model"], *others] if own else others)


def _with_origin(section: Section, part: Row) -> Section:
    settings = part.get(MADE_WITH)
    if settings is None:
        return replace(section, made_with="The settings that made this section were not recorded.")
    facts = [f"Made with {_models(settings)}"]
    if settings.get("revision"):
        facts.append(f"revision {settings['revision']}")
    if settings.get("fingerprint"):
        facts.append(f"fingerprint {settings['fingerprint'][:12]}")
    if settings.get("dtype") not in (None, "auto"):
        facts.append(f"{settings['dtype']} on {settings['device']}")
    if settings["attempt"]["style"] != "auto":
        facts += [f"style {settings['attempt']['style']}", f"grader {settings['grader']}"]
    return replace(section, made_with=f"{', '.join(facts)}, seed {settings['seed']}.")
