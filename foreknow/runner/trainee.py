"""The model that an experiment trains adapters on."""

from typing import Any

from foreknow.activations import Model
from foreknow.errors import ForeknowError, import_extra
from foreknow.runner.models import open_model
from foreknow.runner.stored_model import StoredModel
from foreknow.runner.study import Study


def open_trainee(study: Study[Any]) -> StoredModel:
    """Make it the study's model. An adapter that is named by its folder is merged, so that a new one trains on it."""
    import_extra("peft", "training")
    given, settings = study.job.model, study.settings
    if settings.backend != "hooks" or (given and not given.network.backend.native):
        raise ForeknowError("Training needs a plain transformers model. Leave out --backend.")
    model = open_model(settings, given)
    if hasattr(model.module, "peft_config"):
        if given:
            raise ForeknowError("Training would change this loaded adapter. Save it, and pass its folder as the model.")
        model = open_model(settings, Model(model.module.merge_and_unload(), model.tokenizer))
    study.model = study.using(model)
    return study.model
