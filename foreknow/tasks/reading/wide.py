"""Finding the columns that hold models' outcomes, in a table with a row per item."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from foreknow.errors import ForeknowError
from foreknow.tasks.reading import roles
from foreknow.tasks.reading.columns import as_outcome, column_texts, name_words, outcome_label
from foreknow.tasks.reading.files.table import FileTable

_MODEL_WORD = re.compile(
    r".*(model|gpt|llama|llm|claude|gemini|gemma|mistral|mixtral|qwen|deepseek|bert|vicuna|falcon|pythia|olmo).*"
    r"|phi|palm|grok|kimi|glm|yi|command|opus|sonnet|haiku|davinci|bloom|opt|alpaca|zephyr|granite|nova|flash|pro"
    r"|tiny|mini|small|medium|mid|large|big|huge|base|weak|strong|cheap|expensive|fast|slow|best|baseline|ours"
    r"|instruct|chat|tuned|finetuned|distilled|quantized|student|teacher|[a-z]"
)
_FLAG_WORD = re.compile(
    r"is|has|was|in|needs?|requires?|uses?|flag|valid|hard|easy|difficult|test|train|keep|skip|include|exclude"
    r"|duplicate|ambiguous|answerable|any|all|both|agree|oracle|majority|gold|truth|label|answer|\w{3,}ed"
)
_FEW_VALUES = 6
"""Outcomes with partial credit, or with words such as `error`, still take few different values."""
_ABOUT_A_MODEL = re.compile(r"response|output|answer|prediction|pred|cost|tokens|latency|confidence|conf|prob")


def model_columns(table: FileTable, others: Sequence[str]) -> list[str]:
    """Choose the columns that are models among `others`, and stop with a question where that is in doubt."""
    if marked := roles.outcomes_by_model(others):
        return list(marked.values())
    others = [column for column in others if not _describes_another(column, others)]
    candidates = [column for column in others if not roles.is_label(column) and _holds_outcomes(table, column)]
    doubtful = _doubtful(table, candidates)
    if doubtful and len(candidates) > 1:
        likely = [column for column in candidates if column not in doubtful] or candidates
        raise ForeknowError(
            f"Which columns of {table.source} are models? {', '.join(doubtful)} may be, or may say something else "
            f"about the items. Name the models, as in: --models {' '.join(likely)}"
        )
    return candidates


def _describes_another(column: str, columns: Sequence[str]) -> bool:
    """Tell whether a column is a model's response, cost or the like, as `gpt4_response` is."""
    last = name_words(column)[-1:]
    return bool(last and _ABOUT_A_MODEL.fullmatch(last[0]) and roles.owner(column, columns))


def _sounds_like_a_model(column: str) -> bool:
    words = name_words(column)
    if any(_FLAG_WORD.fullmatch(word) and not _MODEL_WORD.fullmatch(word) for word in words[:1] + words[-1:]):
        return False
    return bool(re.search(r"[\d/]", column)) or any(map(_MODEL_WORD.fullmatch, words))


def _holds_outcomes(table: FileTable, column: str) -> bool:
    """Tell whether a column is meant to hold outcomes, even if some of its cells cannot be read as one."""
    counts = Counter(text for text in column_texts(table, column) if outcome_label(text) is not None)
    outcomes = shares = other_numbers = 0
    for text, count in counts.items():
        with suppress(ValueError):
            as_outcome(text)
            outcomes += count
            continue
        with suppress(ValueError):
            is_share = -1 <= float(text.replace(",", ".")) <= 1
            shares += count * is_share
            other_numbers += count * (not is_share)
    if _sounds_like_a_model(column):
        return outcomes + shares > other_numbers
    is_binary = {"0", "1", "true", "false"} & set(map(outcome_label, counts))
    if is_binary and not other_numbers and len(counts) <= _FEW_VALUES:
        return True
    return outcomes > 0.8 * counts.total() or (outcomes >= counts.total() / 2 > 0 and not other_numbers)


def _doubtful(table: FileTable, candidates: Sequence[str]) -> list[str]:
    """List the columns that are named like a flag, or are named or filled unlike the rest."""
    sure = [column for column in candidates if _sounds_like_a_model(column)]
    if sure:
        return [column for column in candidates if column not in sure]
    styles = {column: _style(table, column) for column in candidates}
    counts = Counter(styles.values())
    doubtful = []
    for column in candidates:
        named_like_a_flag = any(map(_FLAG_WORD.fullmatch, name_words(column)))
        if named_like_a_flag or counts[styles[column]] < max(counts.values()):
            doubtful.append(column)
    return doubtful


def _style(table: FileTable, column: str) -> str:
    """Say whether a column spells its outcomes as digits, as true and false, or in other words."""
    labels = {outcome_label(text) for text in set(column_texts(table, column))}
    return "digits" if labels & {"0", "1"} else "truth" if labels & {"true", "false"} else "words"
