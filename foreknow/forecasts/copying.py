"""Notices when a model repeats the reply of a worked example and does not answer its own question."""

import re
from collections import Counter
from collections.abc import Sequence

from foreknow.config import Settings
from foreknow.progress import notice
from foreknow.records import Attempt, Item
from foreknow.runner import Study

_FAILED_SHARE = 0.1
_FEWEST = 3
_SHARE_FOR_A_NUMBER = 0.25
"""A small number is often a wrong answer by chance, so it must come up more often before it counts as a copy."""
_LONG = 20
"""A text of this many characters is recognised by its beginning alone."""


def copied_replies(attempts: Sequence[Attempt], items: Sequence[Item], replies: Sequence[str]) -> Counter[str]:
    """Count, for each of the worked examples' `replies`, the failed attempts that repeat it."""
    imported = {item.id for item in items if item.turns}  # These were not shown the examples.
    copies: Counter[str] = Counter()
    for attempt in attempts:
        if attempt.success is False and attempt.item_id not in imported:
            copies.update([reply for reply in replies if _repeats(attempt.text, reply)][:1])
    for reply, count in list(copies.items()):
        if reply.strip().isdigit() and count < _SHARE_FOR_A_NUMBER * len(attempts):
            del copies[reply]
    return copies


def note_copied_examples(study: Study[Settings], attempts: Sequence[Attempt], style: str) -> None:
    """Have the report open by saying that the prompt failed, if a tenth of the attempts copy a worked example."""
    if style in ("choice", "likelihood"):  # Every letter is some example's reply.
        return
    replies = [example["reply"] for example in study.settings.prompt(style).examples]
    copies = copied_replies(attempts, study.items, replies)
    if copies.total() < max(_FEWEST, _FAILED_SHARE * len(attempts)):
        return
    commonest = copies.most_common(1)[0][0]
    reason = (
        f"The prompt failed: {copies.total()} of {len(attempts)} replies copy the reply of a worked example (most "
        f"often {commonest[:40]!r}), and count as failures. So these figures say little about what the model knows. "
        f"Use a larger or instruction-tuned model, or change prompts.{style}.examples."
    )
    notice(reason)
    study.prompt_failed = {"n_copied": copies.total(), "n_attempts": len(attempts), "reason": reason}


def _repeats(text: str, reply: str) -> bool:
    said, shown = _words(text), _words(reply)
    if len(shown) < _LONG:
        return bool(shown) and said == shown
    return len(said) >= _LONG and (said.startswith(shown) or (shown.startswith(said) and 2 * len(said) > len(shown)))


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))
