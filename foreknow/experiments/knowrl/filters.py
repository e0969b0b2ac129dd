"""The filters against reward hacking."""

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
    """The F-measure: twice the longest common subsequence of words, over the two lengths."""
    distance = import_extra("rapidfuzz.distance", "training")
    return distance.Indel.normalized_similarity(_words(a), _words(b))


def rejection(task: str, retained: Sequence[str], similarity: float) -> str | None:
    """Why a task's text alone rules it out."""
    if len(_words(task)) < _SHORTEST:
        return "too short"
    if _UNAVAILABLE.search(task):
        return "keyword"
    return "near duplicate" if any(rouge_l(task, other) >= similarity for other in retained) else None
