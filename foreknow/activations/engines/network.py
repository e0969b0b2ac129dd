"""A causal language model as torch holds it, with its tokenizer and what has been learned about its fast paths."""

from __future__ import annotations

import inspect
import threading
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.utils.weak import WeakIdKeyDictionary

from foreknow.activations.chat import Chat
from foreknow.activations.engines import loading
from foreknow.activations.engines.adapters import is_adapter
from foreknow.activations.engines.devices import slow_dtype_notice
from foreknow.activations.engines.memory import MemoryLimit
from foreknow.activations.engines.positions import context_length
from foreknow.activations.engines.products import Products
from foreknow.activations.requests import Site, Tokens
from foreknow.errors import ForeknowError
from foreknow.progress import notice

_LOCKS = WeakIdKeyDictionary()
_notice_once = cache(notice)


class Tuning(NamedTuple):
    """How the call that is in progress runs a model."""

    products: Products = Products()
    untouched: bool = False
    """Whether the model is known to have none of a user's hooks."""


class Network:
    """A loaded model, from a name, a folder, or a transformers, nnsight or TransformerLens object."""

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
        adapter = str(source) if isinstance(source, str | Path) and is_adapter(str(source)) else None
        self.commit: str | None = None
        """The hub's commit, if the model was loaded from there by its name."""
        if isinstance(source, str | Path):
            placement = loading.Placement(device, dtype, device_map)
            with torch.inference_mode(False):  # Weights made in that mode could never pass on a gradient.
                source, published, self.commit = loading.load(str(source), placement, revision)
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
        self.trial_problems: dict[Any, str | None] = {}
        self.prefix: tuple[Any, Any] | None = None
        self.memory_limits: dict[str, MemoryLimit] = {}
        self.computes_every_logit = True
        """Whether the plain path does so. It stops once that has run out of memory."""
        self.skipped_blocks = 0
        self.refills = True
        """Whether a batch may join replies that are still being written. That stops once memory has run out."""
        self.tuning = Tuning()
        self.open_blocks = 0
        """How many `working` blocks are open. The cache of a prefix lasts until the last one ends."""
        self.fallbacks: list[str] = []
        """A sentence for each time that a slower path had to be taken."""
        loading.keep_weights_as_packed(self.module)
        if slow := slow_dtype_notice(self.dtype, self.device):
            _notice_once(slow)

    def rewrapped(self, module: Any) -> Network:
        """Make the network of this model with an adapter added or folded in. It is prompted as this one is."""
        other = Network(module, self.tokenizer)
        other.chat, other.commit, other.fallbacks = self.chat, self.commit, self.fallbacks
        return other

    def trial_tokens(self, count: int) -> Tokens:
        """Return tokens of ordinary text, on which to try a path out."""
        return (self.chat.encode("The old mill by the river was sold in May to a baker") * count)[:count]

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
        """The transformer blocks, in order. The TransformerLens back end does not give them."""
        return [self.module.get_submodule(self.backend.path(Site(layer))) for layer in range(self.n_layers)]

    @property
    def device(self) -> torch.device:
        """Where the inputs go."""
        embedding = self.module.get_input_embeddings()
        offloaded = getattr(getattr(embedding, "_hf_hook", None), "execution_device", None)
        return torch.device(offloaded) if offloaded is not None else embedding.weight.device

    @property
    def dtype(self) -> torch.dtype:
        """The dtype that the model computes in."""
        return self.module.get_input_embeddings().weight.dtype
