"""Where a thinking model's thought ends and its answer begins."""

THINKING_TOKENS = 2048
"""What a reply that may think is given, beyond its own budget."""


def split_thinking(text: str, opened: bool = False) -> tuple[str, str]:
    """A thinking model's hidden reasoning, and its answer. Unfinished thought has no answer."""
    thought, closed, answer = text.rpartition("</think>")
    if closed:
        return thought.removeprefix("<think>").strip(), answer.strip()
    return (text, "") if opened or text.lstrip().startswith("<think>") else ("", text)
