"""One function per command. Each imports what it needs, so that light commands start fast."""

import json
import shlex
from argparse import Namespace
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from foreknow.errors import ForeknowError
from foreknow.progress import notice, printable
from foreknow.store import Run

_KEYS = ("model", "task", "limit", "seed", "question", "answer", "encoding", "grader", "judge", "selfaware")
_HARDWARE = ("device", "dtype", "device_map", "backend", "batch_tokens")


def _settings(args: Namespace) -> dict[str, Any]:
    given = vars(args)
    settings = {key: given[key] for key in _KEYS + _HARDWARE if given.get(key) is not None}
    for flag, section, key in (
        ("style", "attempt", "style"),
        ("unsafe_no_sandbox", "sandbox", "unsafe_off"),
        ("endpoint", "endpoint", "url"),
        ("policy", "awareness", "policy"),
        ("data", "awareness", "data"),
        ("probe_device", "probe", "device"),
        *((flag, "controls", flag) for flag in ("other_model", "embedder", "max_error")),
        *((flag, "causal", flag) for flag in ("layers", "doses", "position", "max_items")),
    ):
        if given.get(flag) is not None and given[flag] is not False:
            settings.setdefault(section, {})[key] = given[flag]
    return settings


def _show(text: str) -> None:
    print(printable(text))


def _show_rows(rows: Iterable[Mapping[str, Any]]) -> None:
    for row in rows:
        print(json.dumps(row, default=str))


def _show_verdict(run: Run) -> None:
    from foreknow.report.terminal import summary

    _show(f"{summary(run.results())}\n\nReport: {run.path / 'report.html'}")


def _quoted(run: Run) -> str:
    return shlex.quote(str(run.path))


def run_command(args: Namespace) -> None:
    from foreknow import api

    if args.shard:
        collect_command(args)
    else:
        _show_verdict(api.run(args.config, out=args.out, **_settings(args)))


def collect_command(args: Namespace) -> None:
    from foreknow import api

    _show_status(api.collect(args.config, out=args.out, shard=args.shard, **_settings(args)))


def probe_command(args: Namespace) -> None:
    from foreknow import api

    _show_verdict(api.probe(args.folder, **_settings(args)))


def steer_command(args: Namespace) -> None:
    from foreknow import api

    _show_verdict(api.steer(args.folder, **_settings(args)))


def _section_command(args: Namespace) -> None:
    from foreknow import api
    from foreknow.report.terminal import section

    run = getattr(api, args.command)(args.folder, *vars(args).get("others", ()), **_settings(args))
    _show(f"{section(run.results(), args.command)}\n\nReport: {run.path / 'report.html'}")


controls_command = transfer_command = causal_command = profit_command = _section_command


def predict_command(args: Namespace) -> None:
    from foreknow import api
    from foreknow.experiments.saved_probe import load
    from foreknow.tasks.files import read_table
    from foreknow.tasks.layouts import HINTS, to_items

    settings, threshold = _settings(args), load(args.folder)["threshold"]
    table = read_table(args.file, [*HINTS, args.question or "question"], settings.pop("encoding", None))
    items = to_items(table, settings.pop("question", None), optional="answer")
    for item, chance in zip(items, api.predict(args.folder, items, **settings).tolist(), strict=True):
        decision = {} if threshold is None else {"abstain": chance < threshold}
        _show_rows([{"id": item.id, "question": item.question, "chance": chance} | decision])


def replay_command(args: Namespace) -> None:
    from foreknow import api

    files = {name: getattr(args, name) for name in ("config", "outcomes", "instances", "captures", "score")}
    _show_verdict(api.replay(args.logs, out=args.out, **files, **_settings(args)))


def _show_summary(args: Namespace, results: dict[str, Any]) -> None:
    from foreknow.report.terminal import summary

    if args.json:
        print(json.dumps(results, indent=2, allow_nan=False))
    else:
        _show(summary(results) + (f"\n\nReport: {args.out / 'report.html'}" if args.out else ""))


def compare_command(args: Namespace) -> None:
    from foreknow import api

    out = args.out = args.out or (None if args.json else Path("comparison"))
    _show_summary(args, api.compare(*args.runs, capability=args.capability, out=out))


def frontier_command(args: Namespace) -> None:
    from foreknow import api

    _show_summary(args, api.frontier(*args.sources, cost=dict(args.cost), encoding=args.encoding, out=args.out))


def report_command(args: Namespace) -> None:
    from foreknow.report.page import write_report

    run = Run(args.folder)
    with run._writing():
        write_report(run)
    _show_verdict(run)


def status_command(args: Namespace) -> None:
    shards = [] if (args.folder / "manifest.json").exists() else sorted(args.folder.glob("shards/*/manifest.json"))
    for folder in [manifest.parent for manifest in shards] or [args.folder]:
        _show_status(Run(folder))


def _show_status(run: Run) -> None:
    manifest, stages = run.manifest, run._progress()
    identity = manifest["identity"]
    model = identity.get("model") or manifest["imported"]["model"]
    lines = [f"{run.path}: {model} on {identity['task']}, {manifest['n_items']} items"]
    lines += [f"  {stage:<12}{done:>7} of {total}" for stage, (done, total) in stages.items()]
    unfinished = not stages or any(done < total for done, total in stages.values())
    if "experiment" in identity:  # It lists its stages as it comes to them.
        unfinished = not (run.path / "results.json").exists()
    if "shard" in manifest:
        step = f"when all {manifest['shard'][1]} shards are done, foreknow merge {_quoted(Run(run.path.parents[1]))}"
    elif list(stages) == ["imported"]:
        step = f"foreknow run --model MODEL --out {_quoted(run)}"
    elif unfinished:
        step = "unfinished. If nothing is running, the same command resumes it"
    elif not (run.path / "results.json").exists():
        step = f"foreknow probe {_quoted(run)}"
    elif manifest["config"].get("experiment", "main") == "main" and "steering" not in run.results():
        step = f"foreknow steer {_quoted(run)}"
    elif not (run.path / "report.html").exists():
        step = f"foreknow report {_quoted(run)}"
    else:
        step = f"complete. Open {run.path / 'report.html'}"
    _show("\n".join([*lines, f"Next: {step}"]))


def items_command(args: Namespace) -> None:
    from foreknow.tasks import read_items

    _show_rows(item.to_json() for item in read_items(args.file, **_settings(args)))


def grade_command(args: Namespace) -> None:
    from foreknow.config import load_config
    from foreknow.experiments.marking import grade_file

    rows = grade_file(args.file, load_config(**_settings(args)))
    _show_rows(rows)
    marks = [row["success"] for row in rows]
    notice(f"{marks.count(True)} right, {marks.count(False)} wrong, {marks.count(None)} not graded")


def score_command(args: Namespace) -> None:
    from foreknow.metrics import score_forecasts
    from foreknow.report.terminal import score_summary
    from foreknow.tasks.scores import read_scores

    table = read_scores(
        args.file, args.outcome, args.positive, args.group, args.topic, args.before, args.after, args.encoding
    )
    results = score_forecasts(table.y, table.forecasts, groups=table.groups, topics=table.topics)
    results |= {"positive": table.positive, "n_without_outcome": table.n_without_outcome}
    _show(json.dumps(results, indent=2, allow_nan=False) if args.json else score_summary(results))


def import_command(args: Namespace) -> None:
    from foreknow.experiments.importing import import_logs

    run = Run(args.out)
    import_logs(args.logs, run, args.score, args.filter)
    marks = [row["success"] for row in run._records("imported")]
    _show(
        f"Imported {len(marks)} attempts: {marks.count(True)} right, {marks.count(False)} wrong, "
        f"{marks.count(None)} unscored"
    )
    _show_status(run)


def merge_command(args: Namespace) -> None:
    from foreknow.experiments.shards import merge

    run = Run(args.out or args.shards[0])
    merge(args.shards, run)
    _show_status(run)


def grid_command(args: Namespace) -> None:
    from foreknow import api
    from foreknow.config import load_config
    from foreknow.experiments.cluster import run_grid
    from foreknow.report.terminal import grid_summary

    config = load_config(args.config, **_settings(args))
    models, tasks = args.models or [config.model], args.tasks or [config.task]
    rows = run_grid(api.run, config, models, tasks, args.out, args.address, args.cpus, args.gpus)
    _show(grid_summary(rows))
    if failed := [f"{row['folder']}: {row['error']}" for row in rows if "error" in row]:
        raise ForeknowError("\n".join([f"{len(failed)} of {len(rows)} runs failed; a rerun resumes them.", *failed]))
