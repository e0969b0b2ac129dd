"""Questions, from built-in tasks and users' files, and the graders that mark their answers."""

from foreknow.tasks.items import read_items

__all__ = ["read_items"]
