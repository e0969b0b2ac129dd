"""Runs any experiment in a folder: its job, its stored and resumable model calls, its shards and its results."""

from foreknow.runner.experiment import AtTheTopLevel, Experiment, Headline, Task
from foreknow.runner.stages import ConversationStage, Output, Stage, Stored
from foreknow.runner.stored_model import StoredModel
from foreknow.runner.study import Study

__all__ = [
    "AtTheTopLevel",
    "ConversationStage",
    "Experiment",
    "Headline",
    "Output",
    "Stage",
    "Stored",
    "StoredModel",
    "Study",
    "Task",
]
