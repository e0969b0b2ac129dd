"""Loads the model that the settings name, and checks that it is the one that a run was made with."""

import copy
import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from foreknow import __version__
from foreknow.activations import Model
from foreknow.activations.chat import Chat
from foreknow.activations.engine import EVERYTHING, GENERATION_ONLY
from foreknow.config import Settings
from foreknow.config.shared import shared_values, taken_names
from foreknow.errors import ForeknowError
from foreknow.records import Row
from foreknow.records.fingerprints import model_difference, same_model
from foreknow.store import Run, migrations
from foreknow.store.sameness import MADE_WITH
from foreknow.store.writer import readable_manifest

_LOADING = ("device", "dtype", "device_map", "backend")
_LIBRARIES = ("torch", "transformers", "numpy", "scipy", "scikit-learn", "h5py", "pycountry", "periodictable")


def adopt_model(overrides: dict[str, Any]) -> Model | None:
    """Return the model that was passed as an object, if any, and put its name in its place in `overrides`."""
    source, tokenizer = overrides.get("model"), overrides.pop("tokenizer", None)
    if source is None or (isinstance(source, str) and tokenizer is None):
        return None
    options = {key: overrides[key] for key in _LOADING if overrides.get(key)}
    model = source if isinstance(source, Model) else Model(source, tokenizer, **options)
    overrides["model"] = model.name
    return model


def open_model(settings: Settings, given: Model | None = None) -> Model:
    """Return the model of the settings: loaded by name, or the `given` one, adjusted to those settings.

    The settings may have been read from anyone's file, so their server is not contacted. `with_server` does that.
    """
    if given is not None:
        return _under(settings, given)
    if settings.endpoint.url:
        from foreknow.activations.engines.endpoint import EndpointEngine

        return Model(EndpointEngine(settings.model, settings.endpoint))
    options = shared_values(settings, *_LOADING, "revision", "chat_template", "engine", "batch_tokens")
    return Model(settings.model, **options)


def with_server(settings: Settings, model: Model) -> Model:
    """Return the model with its answers written by the server of the settings, if they name one."""
    server = shared_values(settings, "server")["server"]
    return Model(model.engine, server=server.model_dump()) if server.url else model


def with_server_of(original: Model, model: Model) -> Model:
    """Return another form of the `original` model with the same server, if it has one. That is checked again."""
    from foreknow.activations.engines.served.engine import ServedEngine

    if not isinstance(original.engine, ServedEngine):
        return model
    return Model(ServedEngine(model.engine, original.engine.writer, original.engine.tolerance))


def supports(settings: Settings, given: Model | None = None) -> frozenset[str]:
    """Say what the model of the settings supports, without loading it."""
    if given is not None:
        return given.supports
    return GENERATION_ONLY if settings.endpoint.url else EVERYTHING


def open_other_model(settings: Settings, name: str) -> Model:
    """Load a second local model, with the device, dtype and engine of the settings."""
    hardware = settings.model_dump(include={"device", "dtype", "device_map", "engine", "batch_tokens", "backend"})
    return Model(name, **hardware)


def _under(settings: Settings, model: Model) -> Model:
    """Return the same weights with the engine, the batch size and the chat template that the settings ask for."""
    uses_template = shared_values(settings, "chat_template")["chat_template"]
    has_defaults = uses_template and settings.engine == "tuned" and settings.batch_tokens is None
    if has_defaults or model.engine.network is None:
        return model
    from foreknow.activations.engines.torch_engine import TorchEngine

    network = model.network
    if not uses_template:
        network = copy.copy(network)  # The caller's `Model` keeps its template.
        network.chat = Chat(network.tokenizer, chat_template=False)
    return with_server_of(model, Model(TorchEngine(network, settings.engine == "tuned", settings.batch_tokens)))


def describe(settings: Settings, model: Model | None, fingerprint: str = "") -> Row:
    """Return the manifest's entries on the settings, the model, the hardware and the libraries' versions."""
    described = model.engine.describe() if model else {"model": {}}
    entry = {"name": settings.model} | described["model"]
    if fingerprint:
        entry |= {"revision": entry.get("revision") or settings.revision, "fingerprint": fingerprint}
    versions = {"foreknow": __version__, "python": platform.python_version()} | {n: version(n) for n in _LIBRARIES}
    if taken := taken_names(type(settings)):
        described = described | {"own_settings": taken}
    return {"config": settings.to_json(), "seed": settings.seed} | described | {"model": entry, "versions": versions}


def check_identity(run: Run, identity: Mapping[str, Any], fingerprint: str | None = None) -> None:
    """Refuse to write into a folder that holds a run of another experiment, model, task, limit or seed.

    Args:
        run: The folder.
        identity: The `Job.identity` of the run that is about to be written.
        fingerprint: The model's fingerprint, once it is known. A model in a local folder may have moved, so it is
            compared by this and not by its path.
    """
    manifest = readable_manifest(run) or _recalled_manifest(run)
    if manifest is None:
        return
    theirs, ours = manifest["identity"], dict(identity)
    stored = manifest.get("model", {}).get("fingerprint")
    may_have_moved = Path(ours.get("model", "")).is_absolute() and Path(ours["model"]).is_dir()
    if may_have_moved and (fingerprint is None or same_model(stored or "", fingerprint)):
        del ours["model"]
    changes = [
        f"{key} {theirs[key]!r}, not {value!r}" for key, value in ours.items() if theirs.get(key, value) != value
    ]
    if changes:
        raise ForeknowError(
            f"{run.path} holds another run (it has {'; '.join(changes)}). Choose a new folder for "
            "--out, or repeat that run's settings to resume it."
        )


def _recalled_manifest(run: Run) -> Row | None:
    """Rebuild a run's identity from its results, for a run that has lost its manifest."""
    results = run.readable_results()
    if results is None:
        return None
    name = migrations.experiment_of(results)
    settings = results.get(MADE_WITH) or results.get(name, {}).get(MADE_WITH) or {}
    identity = {"experiment": name, "task": results.get("task")}
    if model := settings.get("model") or migrations.model_of(results):
        identity["model"] = model
    identity |= {key: settings[key] for key in ("limit", "seed") if key in settings}
    return {"identity": identity, "model": {"fingerprint": settings.get("fingerprint")}}


def check_model(name: str, fingerprint: str, expected: str, origin: str) -> None:
    """Refuse a model that is not the expected one, as a probe or a direction means nothing in another.

    Args:
        name, fingerprint: The model that was given.
        expected: The fingerprint that was stored.
        origin: Ends the sentence "This is not the model that ...".
    """
    part = model_difference(fingerprint, expected)
    if part is not None:
        differs = "are not those" if part.startswith("weights") else "is not the one"
        raise ForeknowError(
            f"The {part} of {name} {differs} that {origin}. Give that model with --model, or start a new run."
        )
