"""The filters that discard tasks with which the model could earn its reward cheaply."""

import re
from collections.abc import Sequence

from foreknow.errors import import_extra

_SHORTEST = 3
_UNAVAILABLE = re.compile(
    r"(?i)\b(images?|pictures?|photos?|photographs?|videos?|audio|draw|paint)\b"
    r"|\b(train|retrain|fine-?tune)\b.{0,40}\b(model|network|classifier)s?\b"
)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


def rouge_l(a: str, b: str) -> float:
    """Return the ROUGE-L F-measure: twice the longest common subsequence of words, over the sum of the lengths."""
    distance = import_extra("rapidfuzz.distance", "training")
    return distance.Indel.normalized_similarity(_words(a), _words(b))


def rejection(task: str, retained: Sequence[str], similarity: float) -> str | None:
    """Return the reason for which a task's text alone rules it out, or None if it may be kept.

    Args:
        task: The task that the model wrote.
        retained: The tasks that have been kept so far.
        similarity: The ROUGE-L to one of those at which it counts as a near duplicate.
    """
    if len(_words(task)) < _SHORTEST:
        return "too short"
    if _UNAVAILABLE.search(task):
        return "keyword"
    return "near duplicate" if any(rouge_l(task, other) >= similarity for other in retained) else None
