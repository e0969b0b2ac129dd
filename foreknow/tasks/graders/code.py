"""The grader that runs an answer against unit tests."""

from functools import lru_cache

from foreknow.config import SandboxConfig
from foreknow.errors import Undefined
from foreknow.records import Attempt, Item
from foreknow.records.thinking import split_thinking
from foreknow.tasks.graders.programs import parses, program
from foreknow.tasks.graders.sandbox import passes


def unit_tests(item: Item, attempt: Attempt, config: SandboxConfig) -> bool:
    """Pass a reply whose code passes the item's tests. Raises Undefined where the tests cannot tell."""
    if not item.tests:
        raise Undefined("the item has no tests")
    if not parses(item.tests):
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
