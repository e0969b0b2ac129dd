"""Finding a question in the messages of a prompt."""

import re

from foreknow.activations.requests import Turns
from foreknow.config.messages import FilledMessage


def find_question(turns: Turns, question: str) -> list[tuple[int, int]]:
    """List where a question may start, as (turn, character), within the last turn that holds it.

    A message that was filled in from a template gives the one true place. Otherwise places where the question
    stands as whole words are preferred, so that the question "A" is not found in "Answer".
    """
    wanted = question.strip()
    if not wanted:
        return []
    indent = len(question) - len(question.lstrip())
    for turn, (_, text) in reversed(list(enumerate(turns))):
        if isinstance(text, FilledMessage) and text.startswith(question, text.question_at):
            return [(turn, text.question_at + indent)]
    for turn, (_, text) in reversed(list(enumerate(turns))):
        if wanted in text:
            anywhere = re.escape(wanted)
            as_whole_words = list(re.finditer(rf"(?<!\w){anywhere}(?!\w)", text))
            return [(turn, match.start()) for match in as_whole_words or re.finditer(anywhere, text)]
    return []
