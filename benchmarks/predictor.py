"""What scoring adds to the time of answering: `Predictor.answer` against answering alone, on the same prompts."""

from harness import arguments, race

import foreknow
from foreknow.activations.requests import Request
from foreknow.config import Given, Settings
from foreknow.forecasts.attempts import TaskPrompt
from foreknow.probes.saved import SavedProbe

args = arguments(__doc__, run="runs/first", items=64, repeats=5)
predictor, saved = foreknow.Predictor.load(args.run), SavedProbe.load(args.run)
items = foreknow.Run(args.run).items()[: args.items]
prompt = TaskPrompt(predictor.model, Given(saved.config).checked(Settings), saved.config["attempt"]["style"])


def answer_alone() -> list[str]:
    queries = [prompt.query(item) for item in items]
    replies = predictor.model.respond(queries, Request(decoding=prompt.request.decoding))
    return [prompt.record(*row)["text"] for row in zip(items, queries, replies, strict=True)]


def answer_and_score() -> list[str | None]:
    return [prediction.answer for prediction in predictor.answer(items)]


def answer_then_score() -> list[str]:
    predictor.score(items)
    return answer_alone()


def share_that_differs(ours: list[str], theirs: list[str]) -> float:
    return sum(a != b for a, b in zip(ours, theirs, strict=True)) / len(ours)


answer_alone()  # The first call also checks the engine's shortcuts.
contenders = {"answer alone": answer_alone, "one pass": answer_and_score, "two passes": answer_then_score}
race(contenders, args.repeats, share_that_differs, limit=0.02)
