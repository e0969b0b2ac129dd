"""From labelled examples in context, can the model report and control its projection on a direction?"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from foreknow.activations.chat import BASE_STOP
from foreknow.activations.engine import Engine
from foreknow.activations.requests import Decoding, Query, Read, Request
from foreknow.errors import ForeknowError
from foreknow.experiments import study
from foreknow.experiments.asking import Binary
from foreknow.experiments.attempts import Asker
from foreknow.experiments.collection import Job
from foreknow.experiments.features import captured
from foreknow.experiments.forecasts import column
from foreknow.experiments.held_out import random_units
from foreknow.experiments.metacognition.success import find_success
from foreknow.experiments.stages import Output, Stage, Worker
from foreknow.experiments.styles import STOP, choose_style
from foreknow.metrics import score_forecasts
from foreknow.metrics.contrasts import cohens_d
from foreknow.records import Forecast, Item
from foreknow.store import Run
from foreknow.store.files import content_key
from foreknow.store.run import Row
from foreknow.tasks.choices import with_options

Shown = Sequence[tuple[str, str]]
"""Examples, each with its label."""
_WRITTEN_TOKENS = 32


def _report(run: Run, worker: Worker, shown: Shown, tested: Sequence[Item], y: np.ndarray) -> Row:
    config, texts = worker.config, list(map(with_options, tested))
    prompt = config.prompt("feedback_report").model_copy(
        update={"examples": tuple({"question": t, "reply": k} for t, k in shown)}
    )
    stage = Binary(worker.model, prompt, ("1", "0")).stage(
        "reports", [{"item_id": i.id} for i in tested], [{"question": t} for t in texts]
    )
    logit = column(worker.rows(run, stage, register=False), "logit")
    # What an observer with no access to the activations makes of the same examples.
    observer = make_pipeline(
        TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 4), sublinear_tf=True), LogisticRegression(C=10)
    )
    outside = observer.fit(*zip(*shown, strict=True)).decision_function(texts)
    forecasts = [Forecast("report", None, logit), Forecast("text", None, outside)]
    found = score_forecasts(y, forecasts, groups=[str(i.group) for i in tested], min_class=2, seed=config.seed)
    own, (test,) = found["forecasts"]["report"], found["comparisons"]
    return {"auroc": own["auroc"], "auroc_ci": own["auroc_ci"], "accuracy": float(((logit > 0) == y).mean())} | {
        "text_auroc": found["forecasts"]["text"]["auroc"],
        "over_text": test["difference"],
        "over_text_ci": test["difference_ci"],
    }


def _write(run: Run, worker: Worker, shown: Shown) -> list[Row]:
    config, chat = worker.config, worker.model._chat
    prompt = config.prompt("feedback_control").model_copy(
        update={"examples": tuple({"question": k, "reply": t} for t, k in shown)}
    )
    labels = [{"item_id": f"{aim}-{n}", "aim": aim} for aim in "10" for n in range(config.neurofeedback.written)]
    asked = {aim: chat.query(prompt.turns(question=aim)) for aim in "10"}
    decoding = Decoding(_WRITTEN_TOKENS, 1.0, STOP["short"] + (() if chat.has_template else (BASE_STOP,)))

    def query(index: int) -> Query:
        return replace(asked[labels[index]["aim"]], seed=int(content_key(config.seed, labels[index])[:15], 16))

    def work(engine: Engine, _rows: list[int], queries: list[Query]) -> Output:
        return [{"text": reply.text.strip()} for reply in engine.respond(queries, Request(decoding=decoding))], {}

    return worker.rows(run, Stage("written", labels, query, work, vars(decoding), _WRITTEN_TOKENS), register=False)


def conduct(run: Run, job: Job) -> None:
    config, settings = job.config, job.config.neurofeedback
    study.check_task(job)
    worker = study.open_worker(job)
    study.begin(run, job, worker)
    success, rng = find_success(run, job, worker), np.random.default_rng(config.seed)
    graded, layer, x = success.attempted.graded, success.direction.layer, success.x
    first = np.array([attempt.sample == 0 for attempt in graded.attempts])
    training, tested = (
        rng.permutation(np.flatnonzero(first & own)) for own in (success.held.training, ~success.held.training)
    )
    tested = tested[: settings.tested]
    if len(training) < max(settings.examples, settings.components + 1):
        raise ForeknowError(
            f"There are {len(training)} training items, too few for neurofeedback.examples. Use more items."
        )
    components = PCA(settings.components, svd_solver="full").fit(x[training]).components_
    units = np.vstack([success.direction.vector, components, random_units(settings.controls, x.shape[1], config.seed)])
    names = [
        "probe",
        *(f"principal {n + 1}" for n in range(settings.components)),
        *(f"random {n + 1}" for n in range(settings.controls)),
    ]
    ask, rows, texts = Asker(worker.model, config, choose_style(config, job.items)).query, [], []
    for index, name in enumerate(names):
        projection = x @ units[index]
        ranked = training[np.argsort(projection[training], kind="stable")]
        low, high = (rng.permutation(half)[: settings.examples // 2] for half in np.array_split(ranked, 2))
        shown = [(with_options(graded.items[n]), "01"[int(n in high)]) for n in rng.permutation(np.r_[low, high])]
        y = projection[tested] > np.median(projection[training])
        row = {"direction": name} | _report(run, worker, shown, [graded.items[n] for n in tested], y)
        written = _write(run, worker, shown)
        texts += [{"direction": name} | own for own in written]
        written = [own for own in written if own["text"]]
        aimed_high = np.array([own["aim"] == "1" for own in written], dtype=bool)
        row |= {
            "n_written": len(written),
            "n_copied": sum(own["text"] in dict(shown) for own in written),
            "d": None,
            "d_ci": None,
            "d_others": None,
        }
        if min(aimed_high.sum(), (~aimed_high).sum()) > 1:
            items = [Item(own["item_id"], own["text"]) for own in written]
            moved = captured(run, worker, items, ask, Request((layer,), logits=False))[Read()][:, 0] @ units.T
            sizes = [cohens_d(own[aimed_high], own[~aimed_high]) for own in moved.T]
            row |= sizes.pop(index) | {"d_others": float(np.mean([abs(own["d"] or 0) for own in sizes]))}
        rows.append(row)
    section = {"layer": layer, "n_examples": settings.examples, "n_tested": len(tested), "directions": rows}
    study.finish(run, section, {"directions": rows, "written": texts}, **success.attempted.headline)
