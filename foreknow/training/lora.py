"""A LoRA adapter on a model, with its optimiser, its checkpoints and its folder. Nothing is pickled."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from transformers.pytorch_utils import Conv1D

from foreknow.activations import Model
from foreknow.activations.engines.adapters import inject
from foreknow.activations.engines.backward import frozen, require_gradients
from foreknow.activations.engines.torch_engine import TorchEngine
from foreknow.activations.requests import Site
from foreknow.config import TrainingConfig
from foreknow.errors import ForeknowError, import_extra
from foreknow.files import damaged, write_atomic, write_json
from foreknow.training.examples import Example
from foreknow.training.targets import from_layer_up, one_output

_SCALE = 2
"""LoRA's alpha divided by its rank."""


class Adapter:
    """An adapter in training. `adapted` makes one, and its `model` is the model with the adapter on."""

    def __init__(self, model: Model, base_name: str, first_block: int) -> None:
        self.model, self._base_name = model, base_name
        self.first_block = first_block
        """The lowest block that the adapter changes."""
        self._weights = {name: weight for name, weight in model.module.named_parameters() if weight.requires_grad}
        self.restart()

    def restart(self, betas: tuple[float, float] = (0.9, 0.999)) -> None:
        """Keep the weights, and forget the optimiser's history. `betas` are Adam's two rates of decay."""
        self._optimiser = torch.optim.Adam(self._weights.values(), betas=betas)

    def step(self, learning_rate: float) -> None:
        """Clip the accumulated gradients to a norm of 1, take one step of Adam, and clear them."""
        if not torch.nn.utils.clip_grad_norm_(self._weights.values(), 1.0).isfinite():
            raise ForeknowError("Training diverged. Lower training.learning_rate, or use --dtype float32.")
        self._optimiser.param_groups[0]["lr"] = learning_rate
        self._optimiser.step()
        self._optimiser.zero_grad()

    def checkpoint(self, path: Path, state: Any, optimiser: bool = True) -> None:
        """Save the weights, some JSON `state` and, unless training is over, the optimiser's history."""
        tensors = {name: weight.detach() for name, weight in self._weights.items()}
        if optimiser:
            for index, moments in self._optimiser.state_dict()["state"].items():
                tensors |= {f"adam/{index}/{name}": value for name, value in moments.items()}
        on_the_cpu = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
        write_atomic(path, save(on_the_cpu, {"state": json.dumps(state)}))

    def restore(self, path: Path) -> Any:
        """Load a checkpoint, and return the `state` that the checkpoint was written with."""
        moments: dict[int, dict[str, torch.Tensor]] = {}
        try:
            with safe_open(path, "pt") as file, torch.no_grad():
                for name, weight in self._weights.items():
                    weight.copy_(file.get_tensor(name))
                for name in filter(lambda name: name.startswith("adam/"), file.keys()):
                    _, index, kind = name.split("/")
                    moments.setdefault(int(index), {})[kind] = file.get_tensor(name).clone()
                state = json.loads(file.metadata()["state"])
        except (OSError, SafetensorError) as error:
            raise damaged(path, error) from error
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})
        return state

    def publish(self, folder: Path) -> None:
        """Save the adapter in peft's own layout. The config goes last, as it marks a folder as an adapter."""
        module = self.model.module
        weights = import_extra("peft", "training").get_peft_model_state_dict(module, save_embedding_layers=False)
        config = {}
        for name, value in module.peft_config["default"].to_dict().items():
            config[name] = sorted(value) if isinstance(value, set) else value  # JSON has no sets.
        config |= {"base_model_name_or_path": self._base_name, "inference_mode": True}
        tensors = {name: weight.detach().cpu().contiguous() for name, weight in weights.items()}
        write_atomic(folder / "adapter_model.safetensors", save(tensors, {"format": "pt"}))
        write_json(folder / "adapter_config.json", config)

    @contextmanager
    def switched_off(self) -> Iterator[None]:
        """Have the model compute without the adapter, and without gradients."""
        with self.model.module.disable_adapter(), torch.no_grad():
            yield

    @contextmanager
    def constant_gain(self, examples: Sequence[Example]) -> Iterator[float]:
        """Make a rank-1 adapter act as a fixed steering vector while the block lasts.

        Such an adapter adds `b * (a . x)` to an activation. Its gain `a . x` is held at its mean over `examples`,
        and that mean is yielded.
        """
        (gain,) = (part for name, part in self.model.module.named_modules() if name.endswith("lora_A.default"))
        seen: list[torch.Tensor] = []
        network, stop_here = self.model.network, {Site(self.first_block): lambda _: None}
        # The first position is left out: its activations are huge, and like no other's.
        with gain.register_forward_hook(lambda _, __, output: seen.append(output.flatten()[1:])), torch.no_grad():
            for example in examples:
                inputs = {"input_ids": torch.tensor([example.read], device=network.device), "use_cache": False}
                with network.lock:
                    network.backend.forward(inputs, stop_here, stop_early=True)
        mean = float(torch.cat(seen).mean())
        with gain.register_forward_hook(lambda _, __, output: torch.full_like(output, mean)):
            yield mean


@contextmanager
def adapted(
    model: Model, name: str, settings: TrainingConfig, seed: int, rank_one: bool = False, revision: str | None = None
) -> Iterator[Adapter]:
    """Put a new LoRA adapter on a model while the block lasts. Afterwards the model is as it was found.

    Args:
        model: A local model on the `hooks` back end.
        name: The model's name or folder, which a published adapter gives as its base.
        settings: The adapter has their `rank`, on every linear layer and expert from their `first_layer` up.
        seed: Fixes the adapter's first weights.
        rank_one: Make it an adapter of rank 1 on the output of the middle block's MLP alone.
        revision: The base model's revision, for a published adapter.
    """
    network, module = model.network, model.module
    require_gradients(network)
    first_block = model.n_layers // 2 if rank_one else int(settings.first_layer * model.n_layers)
    targets = one_output(network, first_block) if rank_one else from_layer_up(network, first_block)
    config = import_extra("peft", "training").LoraConfig(
        r=1 if rank_one else settings.rank,
        lora_alpha=_SCALE * settings.rank,
        target_modules=targets.layers,
        target_parameters=targets.experts or None,
        task_type="CAUSAL_LM",
        revision=revision,
        fan_in_fan_out=isinstance(module.get_submodule(targets.layers[0]), Conv1D),
    )
    training = module.training
    with frozen(module):
        with network.lock, torch.inference_mode(False), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            wrapped = inject(module, config)
        if targets.experts:
            # peft shortens the names to ones such as up_proj, which on loading it would take for the experts'.
            wrapped.peft_config["default"].target_modules = set(targets.layers)
        try:
            assert isinstance(model.engine, TorchEngine)
            engine = TorchEngine(network.rewrapped(wrapped), model.engine.tuned, model.engine.batch_tokens)
            yield Adapter(Model(engine), name, first_block)
        finally:
            with network.lock:
                wrapped.unload()
                module.__dict__.pop("peft_config", None)
                module.train(training)
