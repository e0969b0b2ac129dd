"""The grader that runs an answer against unit tests."""

import ast
import re
import textwrap
import warnings
from functools import lru_cache

from foreknow.config import SandboxConfig
from foreknow.errors import Undefined
from foreknow.records import Attempt, Item
from foreknow.tasks.graders.replies import split_thinking
from foreknow.tasks.graders.sandbox import passes

_BLOCK = re.compile(r"(?ms)^[ \t]*```(\w*)[^\n]*\n(.*?)(?:^[ \t]*```|\Z)")


def unit_tests(item: Item, attempt: Attempt, config: SandboxConfig) -> bool:
    if not item.tests:
        raise Undefined("the item has no tests")
    if not _parses(item.tests):
        raise Undefined("the item's tests are not valid Python")
    if passes(program(item, split_thinking(attempt.text)[1]), item.tests, config):
        return True
    # Tests that need the network, or more than the limits allow, would fail any answer.
    if item.answers and not _reference_passes(item, config):
        raise Undefined("the task's own solution fails in the sandbox too")
    return False


@lru_cache(maxsize=64)
def _reference_passes(item: Item, config: SandboxConfig) -> bool:
    return passes(program(item, item.answers[0]), item.tests or "", config)


def program(item: Item, reply: str) -> list[str]:
    """The sources to run in order: the task's stub, then the reply's code, which may be just a body."""
    stub = (item.stub or "").rstrip("\n")
    defined = re.findall(r"(?m)^def (\w+)", stub)[-1:]
    blocks = [code for language, code in _BLOCK.findall(reply) if language.lower() in ("", "python", "py", "python3")]
    blocks = [block for block in blocks if block.strip()] or [reply.partition("\n```")[0]]

    def answers(block: str) -> bool:
        return any(
            name in (defined or re.findall(r"\w+", item.tests or "")) for name in re.findall(r"def (\w+)", block)
        )

    # A later version replaces an earlier one; a block of usage examples does not.
    code = next(filter(answers, reversed(blocks)), blocks[0]).strip("\n")
    if stub and not answers(code):
        indented = code if code[:1].isspace() else textwrap.indent(code, "    ")
        # A reply that was stripped has lost the indentation of its first line alone.
        for body in (indented, f"    {code}"):
            if _parses(f"{stub}\n{body}"):
                return [f"{stub}\n{body}"]
    preamble = next((text for text in (stub, f"{stub}\n    pass") if _parses(text)), "")
    return [preamble, code if _parses(code) else textwrap.dedent(code)]


def _parses(source: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
