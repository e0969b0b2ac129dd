"""A message's text that remembers where its question starts."""

from __future__ import annotations


class FilledMessage(str):
    """A prompt's template with its question filled in, and the position of that question.

    The position is kept because searching for a short question could find it in the surrounding text.
    """

    question_at: int
    """The index of the question's first character."""

    @classmethod
    def of(cls, text: str, question_at: int) -> FilledMessage:
        """Make a message from a text and the index at which its question starts."""
        message = cls(text)
        message.question_at = question_at
        return message

    def __add__(self, ending: str) -> FilledMessage:
        return self.of(str(self) + ending, self.question_at)

    def __radd__(self, beginning: str) -> FilledMessage:
        return self.of(str(beginning) + str(self), len(beginning) + self.question_at)
