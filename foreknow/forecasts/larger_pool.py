"""The larger draw of the built-in task, for experiments that need more items than `mixed` has."""

from typing import Any

from foreknow.config import Settings
from foreknow.runner import Task
from foreknow.runner.adapter_notes import AdapterNotes
from foreknow.tasks import read_items
from foreknow.tasks.items import BUILT_IN

POOL_NAME = "mixed, larger draw"
_ITEMS_IN_MIXED = 400


def larger_pool(settings: Settings, given: Any) -> Task | None:
    """Return the larger draw if the task is `mixed` and `limit` asks for more items than that has.

    Args:
        settings: They give the task, the limit and the seed.
        given: The task, if the user passed it as an object.
    """
    wants_more = settings.task == BUILT_IN and (settings.limit or 0) > _ITEMS_IN_MIXED
    if given is not None or not (wants_more or settings.task == POOL_NAME):
        return None
    from foreknow.tasks.builtin import larger_draw

    items = larger_draw(settings.seed)
    if notes := AdapterNotes.read(settings):
        items = notes.untaught(items)
    return Task(POOL_NAME, read_items(items, limit=settings.limit, seed=settings.seed))
