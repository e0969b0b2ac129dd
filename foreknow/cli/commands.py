"""One function per command. Each imports what it needs, so that light commands start fast."""

import json
from argparse import Namespace
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from foreknow.cli.status import status
from foreknow.errors import ForeknowError
from foreknow.progress import notice, printable
from foreknow.store import Run

if TYPE_CHECKING:
    from foreknow.aggregate import Summary

_KEYS = (
    *("model", "task", "limit", "seed", "question", "answer", "passage", "ignore", "encoding"),
    *("grader", "judge", "selfaware"),
)
_HARDWARE = ("device", "dtype", "device_map", "backend", "batch_tokens")


def _settings(args: Namespace) -> dict[str, Any]:
    """Turn the flags that were given into settings, by dotted key. `--set` wins over any other flag."""
    given = vars(args)
    settings = {key: given[key] for key in _KEYS + _HARDWARE if given.get(key) is not None}
    for flag, section, key in (
        ("style", "attempt", "style"),
        ("unsafe_no_sandbox", "sandbox", "unsafe_off"),
        ("endpoint", "endpoint", "url"),
        ("server", "server", "url"),
        ("policy", "awareness", "policy"),
        ("data", "awareness", "data"),
        ("probe_device", "probe", "device"),
        *((flag, "controls", flag) for flag in ("other_model", "embedder", "max_error")),
        *((flag, "causal", flag) for flag in ("layers", "doses", "position", "max_items")),
    ):
        if given.get(flag) is not None and given[flag] is not False:
            settings[f"{section}.{key}"] = given[flag]
    if given.get("no_chat_template"):
        settings["chat_template"] = False
    if given.get("set"):
        from foreknow.config.sources import assignment

        for key, value in map(assignment, given["set"]):
            held = settings.pop(key, None)
            settings[key] = held | value if isinstance(held, dict) and isinstance(value, dict) else value
    return settings


def _show(text: str) -> None:
    print(printable(text))


def _show_rows(rows: Iterable[Mapping[str, Any]]) -> None:
    for row in rows:
        print(json.dumps(row, default=str))


def _show_report(run: Run, follow_up: str | None = None) -> None:
    """Print a summary of the report, or of one follow-up's section of it."""
    from foreknow.api.reports import own_sections, sections_of
    from foreknow.report.terminal import summary

    sections = own_sections(run, follow_up) if follow_up else sections_of(run)
    _show(f"{summary(sections)}\n\nReport: {run.path / 'report.html'}")


def run_command(args: Namespace) -> None:
    """Run an experiment, several seeds of it or one shard of it, and print a summary."""
    from foreknow.api.running import run_each_seed, run_once

    run = Run(args.out)
    if args.shard and args.seeds is not None:
        raise ForeknowError("--seeds takes no --shard. Run each seed with --seed, and then use `foreknow pool`.")
    if args.shard:
        collect_command(args)
    elif args.seeds is not None:
        _show_report(run_each_seed(args.config, args.seeds, run, _settings(args)))
    else:
        experiment = run_once(args.config, run, _settings(args)).experiment
        _show_report(run, experiment.name if experiment.follows else None)


def pool_command(args: Namespace) -> None:
    """Pool runs that differ in their seed alone, and print a summary."""
    from foreknow import api

    _show_report(api.pool(*args.runs, out=args.out))


def collect_command(args: Namespace) -> None:
    """Do a run's model work, and print its status."""
    from foreknow import api

    _show(status(api.collect(args.config, out=args.out, shard=args.shard, **_settings(args))))


def probe_command(args: Namespace) -> None:
    """Fit a run's probes and compare its forecasts, and print a summary."""
    from foreknow import api

    settings = _settings(args)
    if args.folder.is_file() or (not args.folder.is_dir() and "#" in args.folder.name) or args.out:
        if args.folder.is_dir() or not (args.table and args.label and args.out):
            raise ForeknowError("A file of activations needs --table, --label and --out, and a run takes no --out.")
        from foreknow.api.labels import summarise_activations

        found = summarise_activations(
            args.folder, args.table, args.label, args.out, args.kind, args.estimator, settings
        )
        _show_summary(Namespace(json=False, out=args.out), found)
        return
    run = api.probe(
        args.folder, label=args.label, kind=args.kind, table=args.table, estimator=args.estimator, **settings
    )
    _show_report(run, "labels" if args.label or args.estimator else None)


def export_command(args: Namespace) -> None:
    """Write a direction as a control vector for llama.cpp."""
    from foreknow.integrations.llama_cpp import export_control_vector

    export_control_vector(args.direction, args.out, args.dose)
    _show(f"Wrote {args.out}. Give llama.cpp --control-vector {args.out}")


def steer_command(args: Namespace) -> None:
    """Do the steering test on a run, and print a summary."""
    from foreknow import api

    _show_report(api.steer(args.folder, **_settings(args)))


def _follow_up_command(args: Namespace) -> None:
    """Add the section of `controls`, `transfer`, `causal` or `profit` to a run, and print it."""
    from foreknow import api

    run = getattr(api, args.command)(args.folder, *vars(args).get("others", ()), **_settings(args))
    _show_report(run, args.command)


controls_command = transfer_command = causal_command = profit_command = _follow_up_command
components_command = tokens_command = _follow_up_command


def predict_command(args: Namespace) -> None:
    """Print the chance of success of each question in a file, as JSONL."""
    from foreknow.forecasts.predicting import Predictor
    from foreknow.probes.saved import SavedProbe
    from foreknow.tasks.reading.files import read_table
    from foreknow.tasks.reading.layouts import HINTS, read_layout

    SavedProbe.load(args.folder)  # A wrong folder is refused before the file is read.
    settings = _settings(args)
    table = read_table(args.file, [*HINTS, args.question or "question"], settings.pop("encoding", None))
    columns = {name: settings.pop(name) for name in ("question", "passage", "ignore") if name in settings}
    items = read_layout(table, optional="answer", **columns).items
    predictor = Predictor.load(args.folder, threshold=args.threshold, **settings)
    predictions = predictor.answer(items) if args.with_answers else predictor.assess(items)
    for item, found in zip(items, predictions, strict=True):
        row = {"id": item.id, "question": item.question, "chance": found.chance, "unfamiliar": found.unfamiliar}
        if predictor.threshold is not None:
            row["abstain"] = found.abstain
        if args.with_answers:
            row |= {"answer": found.answer, "cut_off": found.cut_off}
        _show_rows([row])


def replay_command(args: Namespace) -> None:
    """Analyse recorded agent runs step by step, and print a summary."""
    from foreknow import api

    files = {name: getattr(args, name) for name in ("config", "outcomes", "instances", "captures", "score")}
    _show_report(api.replay(args.logs, out=args.out, **files, **_settings(args)))


def _show_summary(args: Namespace, summary: "Summary") -> None:
    if args.json:
        print(json.dumps(summary.results, indent=2, allow_nan=False))
        return
    from foreknow.report import terminal

    _show(terminal.summary([summary.section]) + (f"\n\nReport: {args.out / 'report.html'}" if args.out else ""))


def compare_command(args: Namespace) -> None:
    """Set several runs side by side, and print a summary or JSON."""
    from foreknow.api import replay
    from foreknow.api.comparing import compare_sources

    args.out = args.out or (None if args.json else Path("comparison"))
    _show_summary(args, compare_sources(args.runs, replay, args.capability, args.out, args.encoding, args.score))


def frontier_command(args: Namespace) -> None:
    """Find the capability frontier of some models, and print a summary or JSON."""
    from foreknow import aggregate

    found = aggregate.frontier(args.sources, dict(args.cost), args.encoding, args.out, args.models, args.score)
    _show_summary(args, found)


def report_command(args: Namespace) -> None:
    """Write a run's report again from its stored results, and print a summary."""
    from foreknow.store.writer import writing

    run = Run(args.folder)
    with writing(run):
        from foreknow.api.reports import write_report

        write_report(run)
    _show_report(run)


def status_command(args: Namespace) -> None:
    """Print how far a run has come or, before they are merged, each of its shards."""
    shards = [] if (args.folder / "manifest.json").exists() else sorted(args.folder.glob("shards/*/manifest.json"))
    for folder in [manifest.parent for manifest in shards] or [args.folder]:
        _show(status(Run(folder)))


def prompts_command(args: Namespace) -> None:
    """Print every prompt that a run sent, as JSONL or as plain text."""
    rows = Run(args.folder).prompts(args.stage)
    if not args.text:
        _show_rows(rows)
        return
    for row in rows:
        prompt = row.pop("prompt")
        _show(f"--- {', '.join(f'{name} {value}' for name, value in row.items())}\n{prompt}")


def check_command(args: Namespace) -> None:
    """Try a model on a few items, and print what was found."""
    from foreknow.checking import check

    found = check(**_settings(args))
    if args.json:
        print(json.dumps(found.to_json(), indent=2))
    else:
        _show(str(found))


def items_command(args: Namespace) -> None:
    """Print a task's items as they were read, as JSONL."""
    from foreknow.forecasts.listing import item_rows
    from foreknow.tasks import read_items

    _show_rows(item_rows(read_items(args.file, **_settings(args))))


def grade_command(args: Namespace) -> None:
    """Grade the responses in a file, and print each row with its `success`."""
    from foreknow.config import Settings, validated
    from foreknow.forecasts.marking import grade_file

    rows = grade_file(args.file, validated(Settings, _settings(args)))
    _show_rows(rows)
    marks = [row["success"] for row in rows]
    notice(f"{marks.count(True)} right, {marks.count(False)} wrong, {marks.count(None)} not graded")


def score_command(args: Namespace) -> None:
    """Score the columns of a table as forecasts, and print a summary or JSON."""
    from foreknow.aggregate.scoring import score_file
    from foreknow.report.terminal import score_summary
    from foreknow.tasks.reading.scores import ScoreColumns

    flags = ("outcome", "positive", "group", "topic", "by", "before", "after", "forecasts")
    columns = ScoreColumns(**{flag: getattr(args, flag) for flag in flags}, scale=dict(args.scale))
    results = score_file(args.file, columns, args.encoding)
    _show(json.dumps(results, indent=2, allow_nan=False) if args.json else score_summary(results))


def import_command(args: Namespace) -> None:
    """Make a run from another harness's logs, and print its status."""
    from foreknow.runner.importing import import_logs

    run = Run(args.out)
    import_logs(args.logs, run, args.score, args.filter)
    marks = [row["success"] for row in run.records("imported")]
    _show(
        f"Imported {len(marks)} attempts: {marks.count(True)} right, {marks.count(False)} wrong, "
        f"{marks.count(None)} unscored"
    )
    _show(status(run))


def merge_command(args: Namespace) -> None:
    """Merge a run's shards, and print its status."""
    from foreknow.runner.shards import merge

    run = Run(args.out or args.shards[0])
    merge(args.shards, run)
    _show(status(run))


def grid_command(args: Namespace) -> None:
    """Run every model on every task on a Ray cluster, and print a line for each run."""
    from foreknow import api
    from foreknow.report.terminal import grid_summary
    from foreknow.runner.choosing import choose
    from foreknow.runner.cluster import run_grid

    _, config = choose(args.config, _settings(args))
    models, tasks = args.models or [config.model], args.tasks or [config.task]
    rows = run_grid(api.run, config, models, tasks, args.out, args.address, args.cpus, args.gpus)
    _show(grid_summary(rows))
    if failed := [f"{row['folder']}: {row['error']}" for row in rows if "error" in row]:
        raise ForeknowError("\n".join([f"{len(failed)} of {len(rows)} runs failed; a rerun resumes them.", *failed]))
