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
from foreknow.activations.engines.network import Network
from foreknow.activations.engines.torch_engine import TorchEngine
from foreknow.activations.requests import Site
from foreknow.config import TrainingConfig
from foreknow.errors import ForeknowError, import_extra
from foreknow.files import damaged, write_atomic, write_json
from foreknow.training.examples import Example, target_logprobs

_SCALE = 2
"""alpha over rank."""


class Adapter:
    def __init__(self, model: Model, base_name: str) -> None:
        self.model, self._base_name = model, base_name
        self._weights = {name: weight for name, weight in model.module.named_parameters() if weight.requires_grad}
        self.restart()

    def restart(self, betas: tuple[float, float] = (0.9, 0.999)) -> None:
        """Keep the weights, and forget the optimiser's history. `betas` are Adam's two rates of decay."""
        self._optimiser = torch.optim.Adam(self._weights.values(), betas=betas)

    def step(self, learning_rate: float) -> None:
        """Apply the gradients that have been accumulated."""
        if not torch.nn.utils.clip_grad_norm_(self._weights.values(), 1.0).isfinite():
            raise ForeknowError("Training diverged. Lower training.learning_rate, or use --dtype float32.")
        self._optimiser.param_groups[0]["lr"] = learning_rate
        self._optimiser.step()
        self._optimiser.zero_grad()

    def checkpoint(self, path: Path, state: Any, optimiser: bool = True) -> None:
        tensors = {name: weight.detach() for name, weight in self._weights.items()}
        for index, moments in self._optimiser.state_dict()["state"].items() if optimiser else ():
            tensors |= {f"adam/{index}/{name}": value for name, value in moments.items()}
        write_atomic(
            path, save({name: t.cpu().contiguous() for name, t in tensors.items()}, {"state": json.dumps(state)})
        )

    def restore(self, path: Path) -> Any:
        """Gives the `state` that the checkpoint was written with."""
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
        """In peft's own layout. The config goes last, as it is what marks a folder as an adapter."""
        module = self.model.module
        weights = import_extra("peft", "training").get_peft_model_state_dict(module, save_embedding_layers=False)
        config = {k: sorted(v) if isinstance(v, set) else v for k, v in module.peft_config["default"].to_dict().items()}
        config |= {"base_model_name_or_path": self._base_name, "inference_mode": True}
        tensors = {name: weight.detach().cpu().contiguous() for name, weight in weights.items()}
        write_atomic(folder / "adapter_model.safetensors", save(tensors, {"format": "pt"}))
        write_json(folder / "adapter_config.json", config)

    @contextmanager
    def switched_off(self) -> Iterator[None]:
        with self.model.module.disable_adapter(), torch.no_grad():
            yield

    @contextmanager
    def constant_gain(self, examples: Sequence[Example]) -> Iterator[float]:
        """A rank-1 adapter adds b (a . x). With a . x held at its mean it is one steering vector."""
        (gain,) = (part for name, part in self.model.module.named_modules() if name.endswith("lora_A.default"))
        seen: list[torch.Tensor] = []
        # The first position is left out: its activations are huge, and like no other's.
        with gain.register_forward_hook(lambda _, __, output: seen.append(output.flatten()[1:])), torch.no_grad():
            for example in examples:
                target_logprobs(self.model, [example])
        mean = float(torch.cat(seen).mean())
        with gain.register_forward_hook(lambda _, __, output: torch.full_like(output, mean)):
            yield mean


def _linear_layers(model: Model, path: str) -> list[str]:
    parts = model.module.get_submodule(path).named_modules(prefix=path)
    return [name for name, part in parts if isinstance(part, torch.nn.Linear | Conv1D)]


@contextmanager
def adapted(
    model: Model, name: str, settings: TrainingConfig, seed: int, rank_one: bool = False, revision: str | None = None
) -> Iterator[Adapter]:
    """On every linear layer from `first_layer` up or, with `rank_one`, on the output of the middle block's MLP.

    `model` is changed while the block lasts, and is left as it was found.
    """
    peft, module = import_extra("peft", "training"), model.module
    if rank_one:
        targets = _linear_layers(model, model.network.backend.path(Site(model.n_layers // 2, "mlp")))[-1:]
    else:
        layers = range(int(settings.first_layer * model.n_layers), model.n_layers)
        targets = [
            target for layer in layers for target in _linear_layers(model, model.network.backend.path(Site(layer)))
        ]
    rank = 1 if rank_one else settings.rank
    config = peft.LoraConfig(
        r=rank,
        lora_alpha=_SCALE * settings.rank,
        target_modules=targets,
        task_type="CAUSAL_LM",
        revision=revision,
        fan_in_fan_out=isinstance(module.get_submodule(targets[0]), Conv1D),
    )
    trainable, training = {weight: weight.requires_grad for weight in module.parameters()}, module.training
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        wrapped = peft.get_peft_model(module, config).eval()
    try:
        assert isinstance(model.engine, TorchEngine)
        engine = TorchEngine(Network(wrapped, model.tokenizer), model.engine.tuned, model.engine.batch_tokens)
        yield Adapter(Model(engine), name)
    finally:
        wrapped.unload()
        module.__dict__.pop("peft_config", None)
        module.train(training)
        for weight, wanted in trainable.items():
            weight.requires_grad_(wanted)
