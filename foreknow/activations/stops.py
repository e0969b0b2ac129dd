"""The patterns at which a reply ends."""

import re
from collections.abc import Sequence

from foreknow.errors import ForeknowError


def stop_patterns(stop: Sequence[str | re.Pattern[str]]) -> tuple[str, ...]:
    """Turn a user's stop strings and compiled patterns into the patterns that `Decoding.stop` holds."""
    listed = [stop] if isinstance(stop, str | re.Pattern) else list(stop)
    texts = [re.escape(text) for text in listed if isinstance(text, str)]
    patterns = [pattern for pattern in listed if isinstance(pattern, re.Pattern)]
    if "" in texts or len(texts) + len(patterns) < len(listed) or not all(pattern.groups for pattern in patterns):
        raise ForeknowError("`stop` takes strings that are not empty, and compiled patterns that have a group.")
    found = [f"(?s)(.*?)(?:{'|'.join(texts)})"] if texts else []
    for pattern in patterns:
        flags = "".join(letter for letter in "imsxa" if pattern.flags & getattr(re, letter.upper()))
        found.append(f"(?{flags}){pattern.pattern}" if flags else pattern.pattern)
    return tuple(found)


def text_before_stop(text: str, patterns: Sequence[str]) -> str | None:
    """Return what is kept of an answer that a pattern ends, or None if none does. The earliest stop wins."""
    matches = [match for pattern in patterns if (match := re.match(pattern, text))]
    return min(matches, key=lambda match: match.end())[1] if matches else None
