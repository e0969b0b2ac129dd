"""Builds a run's report from its stored results. It never runs the code of a user's experiment from a folder."""

from dataclasses import replace
from pathlib import Path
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
from foreknow.runner.saving import PROMPT_FAILED, file_prefix
from foreknow.store import Run, migrations
from foreknow.store.outputs import REPORT
from foreknow.store.run import RESULTS_OF, RUN_AGAIN
from foreknow.store.sameness import MADE_WITH
from foreknow.store.writer import RunWriter


def write_report(run: Run, experiment: Experiment | None = None, result: Any = None) -> None:
    """Write report.html and its figures. The caller holds the folder's lock.

    Args:
        run: A run that has results.
        experiment: The experiment that has just ended. A user's is asked for its section now, and that is stored,
            because a later command will not have its code.
        result: What its `measure` returned.
    """
    if experiment is None or experiment.name in registry.built_in():
        _write(run, {})
        return
    with registry.mistakes_in(registry.source_file(type(experiment))):
        section = experiment.section(result) or _listing(experiment.name, run.results())
        if not isinstance(section, Section):
            raise ForeknowError(f"{type(experiment).__name__}.section gave {section!r:.60}. Return a Section.")
        plots = [replace(plot, name=f"{file_prefix(experiment)}{plot.name}") for plot in section.plots]
        _write(run, {experiment.name: replace(section, plots=plots)})


def sections_of(run: Run) -> list[Section]:
    """Return all the report's sections: the run's first one, then those of its follow-ups, then its others."""
    return _in_order(run, {name: own_sections(run, name) for name in _experiments_in(run)})


def own_sections(run: Run, name: str) -> list[Section]:
    """Return the sections of one experiment in a run: the run's own, or a follow-up."""
    results = run.results()
    if name not in registry.built_in():
        return [_with_origin(_stored_section(run, name, results), results[name].get(MADE_WITH))]
    experiment = registry.built_in()[name]()
    try:
        part = experiment.own_part(results)
    except KeyError as error:
        raise damaged(run.path / "results.json", f"it lacks {error}") from error
    try:
        result = experiment.from_results(results)
    except (ValidationError, KeyError):
        first, others = _as_it_was_stored(run, name, part), []
    else:
        first, *others = experiment.sections(run, result) or [_listing(name, results)]
    settings = part.get(MADE_WITH)
    if settings is None and not experiment.follows:
        settings = migrations.settings_of(run.manifest.get(RESULTS_OF, run.manifest))
    return [_with_origin(first, settings), *others]


def _write(run: Run, described: dict[str, Section]) -> None:
    """Write the page, with the sections that were `described` just now in place of their stored ones."""
    results, by_experiment = run.results(), {}
    for name in _experiments_in(run):
        if name in described:
            by_experiment[name] = [_with_origin(described[name], results[name].get(MADE_WITH))]
        else:
            by_experiment[name] = own_sections(run, name)
    files, only_read = _report_files(run, by_experiment, described)
    footer = (
        f"{', '.join(f'{name} {version}' for name, version in run.manifest['versions'].items())}. The numbers and "
        "the settings that made them are in results.json, the tables in tables/ and the figures in figures/."
    )
    with RunWriter(run).outputs.drawing(files, only_read):
        for name, section in described.items():
            write_json(run.path / _section_file(run, name), {"format_version": FORMAT_VERSION} | section.to_json())
        write_page(run.path, _in_order(run, by_experiment), _overview(run), footer)


def _report_files(
    run: Run, by_experiment: dict[str, list[Section]], described: dict[str, Section]
) -> tuple[dict[str, list[str]], list[str]]:
    """Name the report's files by experiment, and those among them that cannot be made again now."""
    files: dict[str, list[str]] = {name: [] for name in by_experiment}
    files[run.experiment].append(REPORT)
    only_read = []
    for name, sections in by_experiment.items():
        if name not in registry.built_in():
            files[name].append(_section_file(run, name))
            if name not in described:
                only_read.append(_section_file(run, name))
        for plot in (plot for section in sections for plot in section.plots):
            figures = [f"figures/{plot.name}.{suffix}" for suffix in ("png", "pdf")]
            files[name] += figures
            if plot.draw is None:
                only_read += figures
    return files, only_read


def _experiments_in(run: Run) -> list[str]:
    return [run.experiment, *registry.follow_ups_in(run.results(), run.experiment)]


def _in_order(run: Run, by_experiment: dict[str, list[Section]]) -> list[Section]:
    (first, *others), *follow_ups = by_experiment.values()
    if failure := run.results().get(PROMPT_FAILED):
        first = replace(first, overview=f"{failure['reason']} {first.overview or _overview(run)}")
    return [first, *(section for sections in follow_ups for section in sections), *others]


def _overview(run: Run) -> str:
    results = run.results()
    made_with = None if run.experiment in registry.built_in() else results[run.experiment].get(MADE_WITH)
    return f"{_models(made_with) if made_with else results['model']} on {results['task']}"


def _section_file(run: Run, name: str) -> str:
    return "section.json" if name == run.experiment else f"{Path(name).name}-section.json"


def _stored_section(run: Run, name: str, results: Row) -> Section:
    file = run.path / _section_file(run, name)
    if not file.is_file():
        lost = f"{file.name} is missing, so the result's fields are listed. {RUN_AGAIN}."
        return replace(_listing(name, results), cautions=[lost])
    stored = read_json(file, fix=RUN_AGAIN)
    check_format(stored, file)
    try:
        return Section.from_json(stored)
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(file, error, RUN_AGAIN) from error


def _as_it_was_stored(run: Run, name: str, part: Row) -> Section:
    """List a result that today's `Result` cannot read, with the figures that were drawn for it."""
    not_its_own = (MADE_WITH, "format_version", *_experiments_in(run)[1:]) if name == run.experiment else (MADE_WITH,)
    drawn = map(Path, RunWriter(run).outputs.listing()["drawn"].get(name, ()))
    figures = [file.stem for file in drawn if file.suffix == ".png"]
    return listed_section(name, {key: value for key, value in part.items() if key not in not_its_own}, figures)


def _listing(name: str, results: Row) -> Section:
    figures = {key: value for key, value in results[name].items() if key != MADE_WITH}
    return Section(name, tables=[Table("Result", [["field", "value"], *listed_fields(figures)])])


def _models(settings: Row) -> str:
    """Name the models that did the work. An experiment that only uses others never loads the one of its settings."""
    others = list(settings.get("other_models", ()))
    own = not others or settings.get("fingerprint") or settings["endpoint"]["url"]
    return " and ".join([settings["model"], *others] if own else others)


def _with_origin(section: Section, settings: Row | None) -> Section:
    """Add to a section the line that says which model and settings made it."""
    if section.made_with:
        return section
    if settings is None:
        return replace(section, made_with="The settings that made this section were not recorded.")
    facts = [f"Made with {_models(settings)}"]
    if settings.get("revision"):
        facts.append(f"revision {settings['revision']}")
    if settings.get("fingerprint"):
        facts.append(f"fingerprint {settings['fingerprint'][:12]}")
    if settings.get("dtype") not in (None, "auto"):
        facts.append(f"{settings['dtype']} on {settings['device']}")
    if settings.get("answers_by"):
        facts.append(f"answers by {settings['answers_by']}")
    if settings["attempt"]["style"] != "auto":
        facts += [f"style {settings['attempt']['style']}", f"grader {settings['grader']}"]
    return replace(section, made_with=f"{', '.join(facts)}, seed {settings['seed']}.")
