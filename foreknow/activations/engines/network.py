"""A causal language model as torch holds it, with its tokenizer and what has been learned about its fast paths."""

from __future__ import annotations

import inspect
import threading
from pathlib import Path
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from foreknow.activations.chat import Chat
from foreknow.activations.engines import loading
from foreknow.activations.engines.positions import context_length
from foreknow.activations.requests import Site
from foreknow.errors import ForeknowError
from foreknow.progress import notice

_LOCKS = WeakIdKeyDictionary()


class Network:
    """Made from a name, a model's or an adapter's folder, or a transformers, nnsight or TransformerLens object."""

    def __init__(
        self,
        source: str | Path | Any,
        tokenizer: Any = None,
        *,
        device: str = "auto",
        dtype: str = "auto",
        device_map: str | dict[str, Any] | None = None,
        revision: str | None = None,
        backend: str | None = None,
    ) -> None:
        adapter = str(source) if isinstance(source, str | Path) and loading.is_adapter(str(source)) else None
        if isinstance(source, str | Path):
            with torch.inference_mode(False):  # Weights made in that mode could never pass on a gradient.
                source, published = loading.load(str(source), device, dtype, device_map, revision)
            tokenizer = tokenizer or published
        self.backend, self.tokenizer = loading.wrap(source, tokenizer, backend)
        self.module = self.backend.module
        config = self.module.config.get_text_config()
        if config.model_type.endswith(("bert", "roberta", "electra")) and not config.is_decoder:
            raise ForeknowError(f"{self.module.name_or_path} is an encoder. Give a causal language model.")
        self.name: str = adapter or self.module.name_or_path or type(self.module).__name__
        self.n_layers: int = config.num_hidden_layers
        self.config = config
        self.chat = Chat(self.tokenizer)
        self.context: int | None = context_length(config)
        inner = self.module.get_base_model() if hasattr(self.module, "get_base_model") else self.module
        self.accepts = set(inspect.signature(inner.forward).parameters)
        ends = [getattr(self.module.generation_config, "eos_token_id", None), self.tokenizer.eos_token_id]
        listed = [token for end in ends for token in (end if isinstance(end, list) else [end])]
        self.end_tokens = {token for token in listed if token is not None}
        self.verified: dict[Any, bool] = {}
        self.prefix: tuple[Any, Any] | None = None
        self.budget: int | None = None
        self.skipped_blocks = 0
        self.open_blocks = 0
        """How many `working` blocks are open. The cache of a prefix lasts until the last one ends."""
        self.fallbacks: list[str] = []
        """A sentence for each time that a slower path had to be taken."""
        loading.keep_weights_as_packed(self.module)

    @property
    def lock(self) -> threading.RLock:
        """The lock to hold while the module is run or read, as a call hooks and rewires it for a while.

        It belongs to the configuration, which every `Model` and every wrapper of one module shares.
        """
        return _LOCKS.setdefault(self.config, threading.RLock())

    def fall_back(self, sentence: str) -> None:
        """Announce a slower path, once, and keep the sentence for the run's manifest."""
        if sentence not in self.fallbacks:
            self.fallbacks.append(sentence)
            notice(sentence)

    @property
    def blocks(self) -> list[Any]:
        """Not on the TransformerLens back end."""
        return [self.module.get_submodule(self.backend.path(Site(layer))) for layer in range(self.n_layers)]

    @property
    def device(self) -> torch.device:
        """Where the inputs go."""
        embedding = self.module.get_input_embeddings()
        offloaded = getattr(getattr(embedding, "_hf_hook", None), "execution_device", None)
        return torch.device(offloaded) if offloaded is not None else embedding.weight.device

    @property
    def dtype(self) -> torch.dtype:
        return self.module.get_input_embeddings().weight.dtype
