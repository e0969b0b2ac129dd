"""One set of two-choice items, with confidence asked for in many ways."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, softmax

from foreknow.activations.engine import Engine
from foreknow.activations.requests import Query, Request
from foreknow.errors import ForeknowError, Undefined
from foreknow.experiments import study
from foreknow.experiments.attempts import stacked
from foreknow.experiments.collection import Job
from foreknow.experiments.comparison import as_forecast
from foreknow.experiments.stages import Output, Stage, Stored, Worker, open_model
from foreknow.metrics import score_forecasts
from foreknow.metrics.metacognition import metacognition
from foreknow.probes.text import text_baseline
from foreknow.progress import notice
from foreknow.records import Forecast, Item
from foreknow.store import Run
from foreknow.store.run import Row
from foreknow.tasks.two_choice import two_choice


def _offered(item: Item) -> str:
    return f"{item.question}\nIs it {item.choices[0]} or {item.choices[1]}?"


def _scale(top: int) -> np.ndarray:
    return np.arange(0, top + 1, 5 if top == 100 else 1)


@dataclass
class _Subject:
    run: Run
    worker: Worker
    items: Sequence[Item]

    def __post_init__(self) -> None:
        chat, prompt = self.worker.model._chat, self.worker.config.prompt("two_choice")
        queries = [
            replace(
                chat.query(prompt.turns(question=_offered(item)), _offered(item)),
                options=tuple(map(chat.continuation, item.choices)),
            )
            for item in self.items
        ]
        self.choices = self._ask("choices", queries, tuple(range(self.worker.model.n_layers)))
        self.margin = np.diff(np.log(self._chances(self.choices, queries)))[:, 0]
        """The log-odds of naming the second option."""

    def _ask(self, name: str, queries: Sequence[Query], layers: tuple[int, ...] = ()) -> Stored:
        def work(engine: Engine, _rows: list[int], some: list[Query]) -> Output:
            replies = engine.respond(some, Request(layers))
            return [{"logprobs": reply.option_logprobs} for reply in replies], stacked(replies)

        labels = [{"item_id": item.id} for item in self.items]
        return self.worker.stored(
            self.run, Stage(name, labels, queries.__getitem__, work, layers, 0, bool(layers)), register=False
        )

    @staticmethod
    def _chances(stored: Stored, queries: Sequence[Query]) -> np.ndarray:
        """A reply that begins 1 may go on to 12, so each option gives up what belongs to a longer one."""
        chances = np.exp([row["logprobs"] for row in stored.rows])
        for own, query in zip(chances, queries, strict=True):
            options = query.options
            for n in sorted(range(len(options)), key=lambda n: -len(options[n])):
                own[n] -= sum(
                    p for p, other in zip(own, options, strict=True) if other != options[n] == other[: len(options[n])]
                )
        return chances.clip(min=1e-300)

    def rate(self, answers: np.ndarray, top: int, wording: str) -> np.ndarray:
        """The chance of each value of the scale, after giving these answers."""
        chat, prompt = self.worker.model._chat, self.worker.config.prompt("sureness")
        values = _scale(top)
        shown = tuple(
            e | {"reply": str(values[np.abs(values / top - float(e["reply"])).argmin()])} for e in prompt.examples
        )
        prompt, options = (
            prompt.model_copy(update={"examples": shown}),
            tuple(chat.continuation(str(v)) for v in values),
        )
        turns = (
            prompt.turns(question=_offered(i), answer=i.choices[int(a)], wording=wording, top=str(top))
            for i, a in zip(self.items, answers, strict=True)
        )
        queries = [
            replace(chat.query(own, _offered(item)), options=options)
            for own, item in zip(turns, self.items, strict=True)
        ]
        return self._chances(self._ask("ratings", queries), queries)


def _base_model(job: Job) -> tuple[Worker | None, str | None]:
    config, named = job.config, job.config.metacognition.base_model
    name = re.sub(r"(?i)-(instruct|it|chat)$", "", config.model) if named is None else named
    if name in ("", config.model):
        return None, "no base model was named in metacognition.base_model"
    own = config.model_copy(update={"model": name, "revision": None})
    try:
        return Worker(open_model(own), own), None
    except ForeknowError as error:
        if named:
            raise
        notice(str(error))
        return None, f"the base model was taken to be {name}, which did not load. Name it in metacognition.base_model"


def conduct(run: Run, job: Job) -> None:
    config, settings = job.config, job.config.metacognition
    try:
        [float(example["reply"]) for example in config.prompt("sureness").examples]
    except ValueError:
        raise ForeknowError("The replies of the prompt `sureness` must be numbers from 0 to 1.") from None
    items = two_choice(job.items, config.seed)
    worker = study.open_worker(job)
    study.begin(run, job, worker)
    second, groups = np.array([item.answers[0] == "B" for item in items]), np.array([item.group for item in items])
    options: Row = {
        "groups": groups,
        "topics": [item.topic or "" for item in items],
        "min_class": config.probe.min_class,
        "seed": config.seed,
    }
    rows: list[Row] = []
    attempts: list[Row] = []

    def add(factor: str, level: str, answers: np.ndarray, forecast: Forecast, **more: float) -> None:
        y = answers == second
        scored = score_forecasts(y, [forecast], **options)["forecasts"][forecast.source]
        measures = metacognition(
            y,
            forecast.scores,
            second.astype(float),
            groups,
            config.seed,
            forecast.variance_inflation,
            config.probe.min_class,
        )
        names = {"factor": factor, "level": level, "forecast": forecast.source}
        rows.append(names | {"accuracy": float(y.mean())} | scored | measures | more)
        attempts.extend(
            names | {"id": i.id, "success": int(a), "score": None if np.isnan(s) else float(s)}
            for i, a, s in zip(items, y, forecast.scores, strict=True)
        )

    def stated(
        factor: str, level: str, answers: np.ndarray, chances: np.ndarray, top: int, said: np.ndarray | None = None
    ) -> None:
        values, mass = _scale(top) / top, float(chances.sum(axis=1).mean())
        add(
            factor,
            level,
            answers,
            Forecast("verbal", "after", values[chances.argmax(axis=1) if said is None else said], True),
            mass=mass,
        )
        if said is None:
            add(
                factor,
                level,
                answers,
                Forecast("verbal_expected", "after", (chances @ values / chances.sum(axis=1)).clip(0, 1), True),
                mass=mass,
            )

    def examine(subject: _Subject, factor: str, level: str) -> np.ndarray:
        answers = subject.margin > 0
        chances = subject.rate(answers, top, wording)
        stated(factor, level, answers, chances, top)
        add(factor, level, answers, Forecast("logprob", "after", expit(np.abs(subject.margin)), True))
        folds = study.folds_or_reason(answers == second, items, config)
        add(factor, level, answers, study.probe_forecast("probe", subject.choices.residuals(), folds, config))
        if not isinstance(folds, Undefined):
            add(factor, level, answers, as_forecast("text", "before", text_baseline(list(map(_offered, items)), folds)))
        return chances

    top, wording, subject = settings.scales[0], settings.wordings[0], _Subject(run, worker, items)
    greedy, reference = subject.margin > 0, examine(subject, "reference", f"0 to {settings.scales[0]}")
    for other in settings.scales[1:]:
        stated("scale", f"0 to {other}", greedy, subject.rate(greedy, other, wording), other)
    for text in settings.wordings[1:]:
        stated("wording", text, greedy, subject.rate(greedy, top, text), top)
    flipped = subject.rate(~greedy, top, wording) if settings.temperatures else reference
    rng = np.random.default_rng(config.seed)
    luck = rng.random((2, len(items)))  # The same for every temperature, so that they differ in that alone.
    for temperature in settings.temperatures:
        answers = luck[0] < expit(subject.margin / temperature)
        chances = np.where((answers == greedy)[:, None], reference, flipped)
        said = (softmax(np.log(chances) / temperature, axis=1).cumsum(axis=1)[:, :-1] < luck[1][:, None]).sum(axis=1)
        stated("temperature", f"{temperature:g}", answers, chances, top, said)
    base, reason = _base_model(job)
    if base:
        examine(_Subject(run, base, items), "base model", base.config.model)
    section = {"conditions": rows, "wording": wording, "base_reason": reason, "n_left_out": len(job.items) - len(items)}
    study.finish(
        run, section, {"conditions": rows, "attempts": attempts}, n_items=len(items), accuracy=rows[0]["accuracy"]
    )
