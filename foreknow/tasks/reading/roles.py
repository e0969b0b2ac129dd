"""Telling a column's role in a table of results from its name."""

import re
from collections.abc import Sequence

from foreknow.tasks.reading.columns import name_words
from foreknow.tasks.reading.files.table import plain_name

ITEM = (
    *("item", "item_id", "question_id", "qid", "task_id", "problem_id", "prompt_id", "instance_id"),
    *("doc_id", "example_id", "query_id", "id", "uid"),
)
QUESTION = ("prompt", "question", "problem", "input", "query")
MODEL = ("model", "model_name", "model_id", "llm")
BENCHMARK = ("benchmark", "dataset", "benchmark_name", "dataset_name", "eval", "eval_name", "suite")
PART = ("task", "task_name", "subset", "split", "subject", "topic", "category", "domain", "language", "source")
"""Columns under each of whose values the ids may start again."""
SAMPLE = ("sample", "epoch", "generation")
REPEAT = ("sample_id", "sample_index", "seed", "run", "run_id", "trial", "repeat", "repetition", "rep", "attempt")
ANSWER = (
    *("answer", "answers", "gold", "gold_answer", "gold_label", "label", "target", "key", "truth", "ground_truth"),
    *("reference", "expected", "solution", "correct_answer", "response", "output", "prediction", "completion"),
)

_COUNTERS = ("index", "idx", "row", "no", "number", "fold", "Unnamed: 0", "year", "date", "timestamp")
_CONFIDENCE = re.compile(
    r"conf\d*|.*confidence.*|certain(ty)?|sure(ness)?|prob|proba|probability|p|chance|percent(age)?|pct"
    r"|verbal(ized|ised)?|stated|forecast|belief|credence"
)
_QUANTITY = re.compile(
    r"log|logit|logprobs?|nll|entropy|perplexity|loss|tokens?|words|chars|length|len|n|num|count|steps|turns|rank"
    r"|time|seconds|ms|latency|cost|price|age|size|difficulty|level|grade|temperature"
)
_OUTCOME = r"(?:is[\W_]?)?(?:correctness|correct|success|outcome|passed|solved)"
_GAP = r"[\W_]+"


def is_among(column: str, *names: Sequence[str]) -> bool:
    """Tell whether a column has one of these names, whatever its case and spacing."""
    return any(plain_name(column) == plain_name(name) for own in names for name in own)


def is_label(column: str) -> bool:
    """Tell whether a column names or counts rows, or holds a question or an answer, and so measures nothing."""
    is_id = name_words(column)[-1:] in (["id"], ["idx"], ["uuid"])
    return is_id or is_among(column, ITEM, QUESTION, MODEL, BENCHMARK, SAMPLE, REPEAT, ANSWER, _COUNTERS, ["group"])


def is_confidence(column: str) -> bool:
    """Tell whether a column's name speaks of confidence or probability, and not of a logarithm or a length."""
    return not is_quantity(column) and any(map(_CONFIDENCE.fullmatch, name_words(column)))


def is_quantity(column: str) -> bool:
    """Tell whether a column's name speaks of a count, a time, a logarithm or the like, which is no probability."""
    return any(map(_QUANTITY.fullmatch, name_words(column)))


def outcomes_by_model(columns: Sequence[str], word: str | None = None) -> dict[str, str]:
    """Map each model to its column, for names such as `gpt4_correct` or `correct_gpt4`.

    Args:
        columns: A table's column names.
        word: What marks a column of outcomes. By default it is `correct`, `success` or the like.
    """
    mark = re.escape(word) if word else _OUTCOME
    for pattern in (rf"(.+?){_GAP}{mark}\)?", rf"{mark}{_GAP}(.+)"):
        found: dict[str, str] = {}
        for column in columns:
            match = re.fullmatch(pattern, column, re.IGNORECASE)
            if match and not is_among(column, ANSWER, ["is_correct"]):
                found.setdefault(match[1], column)
        if len(found) > 1:
            return found
    return {}


def owner(column: str, models: Sequence[str]) -> str | None:
    """Return the model whose name begins or ends a column's name. `gpt-4-mini_conf` is not `gpt-4`'s if both exist."""
    fitting = []
    for model in models:
        name = re.escape(model)
        if re.fullmatch(rf"{name}{_GAP}.+|.+{_GAP}{name}", column, re.IGNORECASE):
            fitting.append(model)
    return max(fitting, key=len, default=None)
