"""When does the signal appear? The probe's score at every token of the question, the thought and the answer."""

from string import ascii_uppercase as LETTERS
from typing import Literal

from pydantic import Field

from foreknow import config
from foreknow.activations import Model
from foreknow.activations.requests import Query
from foreknow.circuits import TokenTrace, report, trace_tokens
from foreknow.circuits.trace_result import AtPosition, Traced
from foreknow.config.sections import Count, Natural, PathName
from foreknow.errors import ForeknowError
from foreknow.forecasts.attempts import TaskPrompt
from foreknow.forecasts.fitting import success_direction
from foreknow.forecasts.grading import collected_attempts
from foreknow.metrics import Result
from foreknow.probes.graded import Graded
from foreknow.probes.held_out import hold_out
from foreknow.records import Direction, Row
from foreknow.records.thinking import ThoughtFormat
from foreknow.report import Answer, Plot, Section
from foreknow.runner import Experiment, Study

Verdict = Literal["detected", "not detected", "too little data"]
_MORE_ITEMS = "Raise tokens.max_items, or make a run with more items."


class TokensConfig(config.SettingsGroup):
    """Which attempts are read token by token."""

    max_items: Count = Field(200, description="The most held-out items whose attempts are read.")
    shown: Natural = Field(4, description="How many successes, and how many failures, the report shows as text.")
    direction: PathName | None = Field(None, description="A saved direction to use in place of the probe's.")


class TokensSettings(config.Settings):
    """The settings of `foreknow tokens`."""

    tokens: TokensConfig = Field(TokensConfig(), description="The probe's score, token by token.")


class TokensResult(Result):
    """The AUROC at each position, on items that the probe was not fitted on."""

    verdict: Verdict
    """Whether the AUROC is above chance at the last token before the reply, where the run's probe is trained."""
    n_attempts: int
    fitted_on: int | None
    """How many attempts the probe was fitted on. None for a direction that the user gave."""
    trace: TokenTrace
    """Its `prompts` are those that the report shows. tables/tokens.csv has them all."""


class Tokens(Experiment):
    """The follow-up `foreknow tokens`."""

    Settings = TokensSettings
    Result = TokensResult
    follows = "main"
    place = 6

    def measure(self, study: Study[TokensSettings]) -> TokensResult:
        """Read a direction at every token of some held-out attempts. By default it is the success direction."""
        settings, own, graded = study.settings, study.settings.tokens, collected_attempts(study)
        held = hold_out(graded, settings, own.max_items)
        if own.direction:
            direction = Direction.load(own.direction)
        else:
            direction, _ = success_direction(study, graded, held.training)
        read = graded.of(held.items)
        if read.y.all() or not read.y.any():
            raise ForeknowError(f"The held-out items all have one outcome. {_MORE_ITEMS}")
        trace = trace_tokens(
            study.model.named("tokens", [{"item_id": one.item_id, "sample": one.sample} for one in read.attempts]),
            _answered_prompts(study, read),
            direction,
            read.y,
            trained_at=None if own.direction else "last",  # A saved direction does not say where it was found.
            groups=read.groups,
            topics=read.topics,
            names=[f"Item {one.item_id}: {'right' if one.success else 'wrong'}" for one in read.attempts],
            seed=settings.seed,
        )
        study.table("tokens", _token_rows(read, trace.prompts))
        study.table("tokens_auroc", trace.positions)
        shown = []
        for label in (True, False):
            shown += [prompt for prompt in trace.prompts if prompt.label == label][: own.shown]
        trained = _before_reply(trace).auroc
        verdict: Verdict = "detected" if trained.sign(0.5) > 0 else "not detected"
        return TokensResult(
            verdict=verdict if trained.interval else "too little data",
            n_attempts=len(read.y),
            fitted_on=None if own.direction else held.training.sum(),
            trace=trace.model_copy(update={"prompts": shown}),
        )

    def section(self, result: TokensResult) -> Section:
        """Return the report's section."""
        trace = result.trace
        origin = "was given" if result.fitted_on is None else f"is a probe's, fitted on {result.fitted_on} others"
        intro = (
            f"{result.n_attempts} attempts are read along a direction at layer {trace.layer}, which {origin}. In the "
            "texts below, blue tokens score above the median token, towards success, and orange ones below it."
        )
        return Section(
            "Token by token",
            [_answer(trace)],
            [report.position_table(trace)],
            [Plot("tokens_auroc", "One probe, read at each position. Each band holds for one position.", trace.plot)],
            cautions=[trace.caution, *([report.GIVEN_DIRECTION] if result.fitted_on is None else [])],
            intro=intro,
            texts=trace.texts(),
        )


def _answer(trace: TokenTrace) -> Answer:
    """Give the AUROC before the reply, and at the end of each other part."""
    question, before = "When does the signal appear?", _before_reply(trace)
    if before.auroc.value is None:
        return Answer(question, "Too little data.", f"There are {before.auroc.reason}. {_MORE_ITEMS}")
    ends = [row for row in trace.positions if row.progress == 1 and row is not before]
    elsewhere = [f"At the end of the {row.part} it is {row.auroc}." for row in ends]
    return Answer(question, f"The AUROC is {before.auroc} at the last token before the reply.", " ".join(elsewhere))


def _before_reply(trace: TokenTrace) -> AtPosition:
    """Return the position at which the prompts end. A string with no template ends with its question."""
    before_reply = [row for row in trace.positions if row.part in ("question", "template")]
    return before_reply[-1]


def _answered_prompts(study: Study[TokensSettings], graded: Graded) -> list[Query]:
    """Put each attempt's stored thought and answer after the prompt that it was given."""
    model, style = study.model, study.run.manifest["style"]
    records = study.run.attempt_records()
    queries = TaskPrompt(model, study.settings, style).queries(graded.items)
    answered = []
    for row, item, attempt, query in zip(graded.rows, graded.items, graded.attempts, queries, strict=True):
        chose_an_option = style == "likelihood" and not item.turns
        answer = item.choices[LETTERS.index(attempt.text)] if chose_an_option else attempt.text
        reply = as_written(model, query, records[row].get("thinking") or "", answer)
        answered.append(model.encode(query, start=reply) if reply else query)
    return answered


def as_written(model: Model, query: Query, thought: str, answer: str) -> str:
    """Join a thought and an answer with the model's own markers. Their text stays text."""
    chat = model.chat
    opened = query.thinking and chat.opens_thought
    if not thought and not opened:
        return chat.escape(answer)
    form = _thought_format(model)
    beginning = chat.escape(thought) if opened else f"{form.opening}\n{chat.escape(thought)}"
    return f"{beginning}\n{form.closing}\n\n{chat.escape(answer)}" if answer or not thought else beginning


def _thought_format(model: Model) -> ThoughtFormat:
    """Choose the format that the model's template names, or else the commonest."""
    formats, template = model.chat.template.thought_formats, str(getattr(model.tokenizer, "chat_template", ""))
    return next((form for form in formats if form.closing in template), formats[0])


def _token_rows(graded: Graded, prompts: list[Traced]) -> list[Row]:
    rows = []
    for attempt, prompt in zip(graded.attempts, prompts, strict=True):
        about = {"item_id": attempt.item_id, "sample": attempt.sample, "success": attempt.success}
        for place, token in enumerate(prompt.tokens):
            read = {"part": prompt.parts[place], "token": token, "score": prompt.scores[place]}
            rows.append(about | {"place": place, "trained_here": place == prompt.trained_token} | read)
    return rows
