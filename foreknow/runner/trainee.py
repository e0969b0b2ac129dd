"""The model that an experiment trains adapters on."""

from typing import Any

from foreknow.activations import Model
from foreknow.errors import ForeknowError, import_extra
from foreknow.runner.models import open_model, with_server, with_server_of
from foreknow.runner.stored_model import StoredModel
from foreknow.runner.study import Study


def open_trainee(study: Study[Any]) -> StoredModel:
    """Open the study's model for training. An adapter's folder is folded in, so that a new one trains on top."""
    import_extra("peft", "training")
    given, settings = study.job.model, study.settings
    if settings.backend != "hooks" or (given and not given.network.backend.native):
        raise ForeknowError("Training needs a plain transformers model. Leave out --backend.")
    model = with_server(settings, open_model(settings, given))
    if hasattr(model.module, "peft_config"):
        if given:
            raise ForeknowError("Training would change this loaded adapter. Save it, and pass its folder as the model.")
        model = with_server_of(model, open_model(settings, _with_adapter_folded_in(model)))
    study.model = study.using(model)
    return study.model


def _with_adapter_folded_in(model: Model) -> Model:
    from foreknow.activations.engines.adapters import fold
    from foreknow.activations.engines.torch_engine import TorchEngine

    return Model(TorchEngine(model.network.rewrapped(fold(model.module))))
