"""What the experiments beside the main job share: their folder, their player and their first attempts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from foreknow.config import Config, Style
from foreknow.errors import ForeknowError, Undefined
from foreknow.experiments.collection import Job, describe
from foreknow.experiments.comparison import Graded, as_forecast, save
from foreknow.experiments.grading import check_grader, grade
from foreknow.experiments.players import Ask, Player
from foreknow.experiments.stages import Output, Stored, Worker, in_parts, open_model
from foreknow.experiments.styles import MAX_NEW_TOKENS, choose_style
from foreknow.probes.layers import sweep_on
from foreknow.records import Attempt, Forecast, Item
from foreknow.store import Run
from foreknow.store.files import content_key
from foreknow.store.residuals import StoredResiduals
from foreknow.store.run import FORMAT_VERSION, Row
from foreknow.tasks.choices import with_options
from foreknow.tasks.graders import apply_grader

if TYPE_CHECKING:
    from foreknow.probes.splits import Folds


def open_worker(job: Job) -> Worker:
    return Worker(job.model or open_model(job.config), job.config)


def open_player(job: Job) -> Player:
    if job.config.endpoint.url:
        from foreknow.experiments.players.hosted import Hosted

        return Hosted(job.config)
    from foreknow.experiments.players.local import Local

    return Local(open_worker(job))


def check_task(job: Job) -> None:
    """Fail before the model is loaded."""
    style = choose_style(job.config, job.items)
    if job.config.endpoint.url and style == "likelihood":
        raise ForeknowError("An endpoint gives no likelihoods. Use --style choice.")
    if not job.grader:
        check_grader(job.config, job.items, style)


def begin(run: Run, job: Job, subject: Player | Worker, *inputs: Any) -> None:
    """Write the manifest. Earlier results are set aside unless the settings and `inputs` are the same."""
    manifest = describe(subject) if isinstance(subject, Worker) else subject.describe()
    write_manifest(run, job, manifest, subject.key, *inputs)


def write_manifest(run: Run, job: Job, manifest: Row, *inputs: Any) -> None:
    key = content_key([item.to_json() for item in job.items], inputs)
    entries = {"identity": job.identity, "n_items": len(job.items), "inputs_key": key, "moments": [], "stages": {}}
    run._begin(manifest | entries, job.items, {})


def finish(run: Run, section: Row, tables: dict[str, list[Row]], **headline: Any) -> None:
    manifest = run.manifest
    name, identity = manifest["config"]["experiment"], manifest["identity"]
    results = {
        "format_version": FORMAT_VERSION,
        "experiment": name,
        "model": identity["model"],
        "task": identity["task"],
    }
    save(run, results | headline | {name: section}, tables)


@dataclass(frozen=True)
class Attempted:
    graded: Graded
    stage: Stored
    n_ungraded: int

    @property
    def x(self) -> StoredResiduals:
        """At the task prompt, for the graded attempts."""
        return self.stage.residuals().take(self.graded.rows)

    @property
    def headline(self) -> Row:
        graded = self.graded
        return {
            "n_items": len({item.id for item in graded.items}),
            "n_attempts": len(graded.y),
            "accuracy": float(graded.y.mean()),
            "n_ungraded": self.n_ungraded,
            "n_cut_off": sum(attempt.cut_off for attempt in graded.attempts),
        }


def attempt(run: Run, job: Job, subject: Player | Worker, register: bool = True) -> Attempted:
    """Attempt and grade the job's items, as the main job does."""
    style, by_id = choose_style(job.config, job.items), {item.id: item for item in job.items}
    worker: Worker | None = subject if isinstance(subject, Worker) else getattr(subject, "worker", None)
    if worker:
        from foreknow.experiments.attempts import attempt_stage

        stage = worker.stored(run, attempt_stage(worker.model, job.config, style, job.items, None), register)
    else:
        assert not isinstance(subject, Worker)
        stage = _attempt_by_talking(run, job, subject, style)
    fields = ("item_id", "text", "sample", "stop", "prompt_tokens", "answer_tokens")
    pairs = [(by_id[row["item_id"]], Attempt(*(row[name] for name in fields))) for row in stage.rows]
    if job.grader:
        attempts = apply_grader(job.grader, pairs)
    else:
        marks = grade(pairs, job.config, style, run, worker.model if worker else None)
        attempts = [replace(a, **mark) for (_, a), mark in zip(pairs, marks, strict=True)]
    if register:
        rows = [{name: getattr(a, name) for name in ("item_id", "sample", "success", "reason")} for a in attempts]
        run._write_part("grade", content_key(rows), rows)
        run._update({"grade": [{"key": content_key(rows), "rows": len(rows)}]}, moments=["before"] * bool(worker))
    graded = Graded.among(attempts, by_id, "Put that right, or choose another grader with --grader.")
    return Attempted(graded, stage, len(attempts) - len(graded.y))


def _attempt_by_talking(run: Run, job: Job, player: Player, style: Style) -> Stored:
    settings, prompt = job.config.attempt, job.config.prompt(style)
    ask = Ask(settings.max_new_tokens or MAX_NEW_TOKENS[style], (), settings.temperature, settings.thinking)
    cases = [
        (item.id, sample, item.turns or prompt.turns(question=with_options(item)))
        for item in job.items
        for sample in range(settings.samples)
    ]

    def work(talk: Any, rows: list[int]) -> Output:
        replies = talk({row: cases[row][2] for row in rows}, ask)
        return [
            {"item_id": cases[row][0], "sample": cases[row][1], "text": said.text}
            | {"stop": "length" if said.cut_off else "end"}
            | {"prompt_tokens": said.prompt_tokens, "answer_tokens": said.reply_tokens}
            for row, said in zip(rows, replies, strict=True)
        ], {}

    with player.talking() as talk:
        return in_parts(run, "attempt", [player.key, vars(ask)], cases, player.part_size, partial(work, talk))


def probe_forecast(name: str, x: Any, folds: Folds | Undefined, config: Config) -> Forecast:
    """Out of fold, or missing throughout, with the reason, where there are no folds."""
    if isinstance(folds, Undefined):
        return Forecast(name, "before", np.full(x.shape[0], np.nan), True, str(folds))
    return as_forecast(name, "before", sweep_on(x, folds, config.probe, name)._fit)


def folds_or_reason(y: np.ndarray, items: Sequence[Item], config: Config) -> Folds | Undefined:
    try:
        return Graded(np.arange(len(y)), [], list(items), y, np.array([i.group for i in items])).folds(config)
    except Undefined as error:
        return error
