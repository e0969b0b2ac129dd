"""In-advance confidence of a player that gives no activations. For a local model the main job does this."""

from dataclasses import replace

import numpy as np

from foreknow.errors import Undefined
from foreknow.experiments import study
from foreknow.experiments.collection import Job
from foreknow.experiments.comparison import as_forecast, in_advance, measures
from foreknow.experiments.percentages import PERCENTAGE, STRICTER, insist
from foreknow.experiments.players import Player
from foreknow.experiments.stages import Output, in_parts
from foreknow.metrics import score_forecasts
from foreknow.probes.text import text_baseline
from foreknow.records import Forecast
from foreknow.store import Run
from foreknow.tasks.choices import with_options


def conduct(run: Run, job: Job, player: Player | None = None) -> None:
    study.check_task(job)
    player, config = player or study.open_player(job), job.config
    study.begin(run, job, player)
    prompt = config.prompt("confidence")
    cases = [(item.id, prompt.turns(question=with_options(item))) for item in job.items]
    with player.talking() as talk:

        def work(rows: list[int]) -> Output:
            found = insist(talk, dict(cases[row] for row in rows), replace(PERCENTAGE, aside=True))
            return [
                {"item_id": name, "text": a.said.text, "stated": a.value, "asks": a.asks, "reasoned": a.said.reasoned}
                for name, a in found.items()
            ], {}

        asked = in_parts(run, "confidence", [player.key, STRICTER], cases, player.part_size, work).rows
    attempted = study.attempt(run, job, player)
    graded, stated = attempted.graded, {row["item_id"]: row["stated"] for row in asked}
    scores = np.array([stated[item.id] for item in graded.items], dtype=float)
    forecasts = [Forecast("verbal", "before", scores, True, "no percentage in three asks")]
    folds = study.folds_or_reason(graded.y, graded.items, config)
    if not isinstance(folds, Undefined):
        forecasts.append(as_forecast("text", "before", text_baseline(list(map(with_options, graded.items)), folds)))
    options = {"groups": graded.groups, "topics": graded.topics, "min_class": config.probe.min_class}
    results = score_forecasts(graded.y, forecasts, seed=config.seed, **options) | attempted.headline  # type: ignore[arg-type]
    rows = [
        {"id": item.id, "sample": a.sample, "group": item.group, "topic": item.topic, "question": item.question}
        | {"response": a.text, "success": int(bool(a.success)), "verbal": stated[item.id]}
        for item, a in zip(graded.items, graded.attempts, strict=True)
    ]
    summaries = [{"forecast": name} | summary for name, summary in results["forecasts"].items()]
    results["metacognition"] = measures(graded, forecasts, config)
    results["n_reasoned"] = sum(row["reasoned"] for row in asked)
    study.finish(run, in_advance(results), {"attempts": rows, "forecasts": summaries}, **results)
