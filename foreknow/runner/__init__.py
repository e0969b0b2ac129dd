"""The runner: it does any experiment in a run folder, stores its model calls so that it can resume, and saves it.

The way of a run through the modules:

1. `choosing` and `jobs` turn what the user passed into a `Job`: an experiment, its settings and its items.
2. `running` locks the folder, and hands the experiment's `measure` a `Study`.
3. Each call on `study.model` becomes a *stage*: one kind of model work, with a record for each row (`stages`).
4. `planning` cuts a stage into *parts*, the files that are saved one at a time. `ledger` lists them in the manifest.
5. `saving` writes the result to results.json.
"""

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
