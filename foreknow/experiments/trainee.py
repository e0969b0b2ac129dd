"""The model that an experiment trains adapters on."""

from foreknow.activations import Model
from foreknow.errors import ForeknowError, import_extra
from foreknow.experiments.collection import Job
from foreknow.experiments.stages import Worker, open_model


def open_trainee(job: Job) -> Worker:
    """An adapter that is named by its folder is merged first, so that the new one trains on top of it."""
    import_extra("peft", "training")
    if job.config.backend != "hooks" or (job.model and not job.model._backend.native):
        raise ForeknowError("Training needs a plain transformers model. Leave out --backend.")
    model = job.model or open_model(job.config)
    if hasattr(model.module, "peft_config"):
        if job.model:
            raise ForeknowError("Training would change this loaded adapter. Save it, and pass its folder as the model.")
        model = Model(model.module.merge_and_unload(), model.tokenizer)
    return Worker(model, job.config)
