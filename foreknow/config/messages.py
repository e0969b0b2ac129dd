"""The text of a message that knows where its question lies."""

from __future__ import annotations


class FilledMessage(str):
    """A prompt's template with its question filled in. A short question may also occur in the text round it."""

    question_at: int
    """The index of the question's first character."""

    @classmethod
    def of(cls, text: str, question_at: int) -> FilledMessage:
        """Mark where the question starts in a text."""
        message = cls(text)
        message.question_at = question_at
        return message

    def __add__(self, ending: str) -> FilledMessage:
        return self.of(str(self) + ending, self.question_at)

    def __radd__(self, beginning: str) -> FilledMessage:
        return self.of(str(beginning) + str(self), len(beginning) + self.question_at)
