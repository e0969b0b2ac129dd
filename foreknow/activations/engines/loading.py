"""From a name, a folder or a loaded object to a back end and a tokenizer."""

import copy
import sys
import warnings
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from foreknow.activations.engines.backends import Hooks, Nnsight, TransformerLens
from foreknow.errors import ForeknowError, first_line, import_extra, suggest
from foreknow.progress import notice

BACKENDS = ("hooks", "nnsight", "transformer-lens")
DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ForeknowError(
            f"The device {name!r} cannot be used here ({first_line(error)}). Use --device auto or cpu."
        ) from error
    return device


def choose_dtype(name: str, device: torch.device) -> torch.dtype:
    """Not the checkpoint's own: bfloat16 is several times slower than float32 on most CPUs."""
    if name == "auto":
        fast = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if fast else torch.float32
    if name not in DTYPES:
        raise ForeknowError(f"Unknown dtype {name!r}. {suggest(name, DTYPES)}")
    return DTYPES[name]


def load(name: str, device: str, dtype: str, device_map: Any, revision: str | None) -> tuple[Any, Any]:
    if is_adapter(name):
        return _load_adapter(Path(name), device, dtype, device_map, revision)
    where = choose_device(device)
    options = {"dtype": choose_dtype(dtype, where), "device_map": device_map or {"": where}}
    if name.startswith((".", "/", "~")) and not Path(name).is_dir():
        raise ForeknowError(f"The model folder {name} does not exist. Give --model the folder that holds config.json.")
    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    notice(f"Loading {name}")
    try:
        config = AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)
        if getattr(config.get_text_config(), "attn_logit_softcapping", None):
            options["attn_implementation"] = "eager"  # SDPA silently drops the cap.
        tokenizer = AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)
        module, report = AutoModelForCausalLM.from_pretrained(
            name, revision=revision, trust_remote_code=False, output_loading_info=True, **options
        )
    except torch.OutOfMemoryError as error:
        raise ForeknowError(f"{name} does not fit on {where}. Spread it with --device-map auto.") from error
    except Exception as error:  # The hub, safetensors and tokenizers each raise their own kinds.
        raise ForeknowError(
            f"Cannot load the model {name!r}: {first_line(error)}. Give the name of a causal language model "
            "on Hugging Face (log in with `hf auth login` if it is gated), or a folder that holds one with "
            "its tokenizer."
        ) from error
    if report["missing_keys"]:
        raise ForeknowError(
            f"{name} lacks weights that a causal language model needs ({min(report['missing_keys'])}), so "
            "they would be random. Give a complete decoder-only checkpoint."
        )
    return module, tokenizer


def keep_weights_as_packed(module: Any) -> None:
    """Stop bitsandbytes from repacking 4-bit weights during a pass, as it does on some CPUs.

    That would round their scales, so that the model would no longer be the one that was fingerprinted.
    """
    for part in module.modules():
        if vars(part).get("support_avx512bf16_for_cpu"):
            part.support_avx512bf16_for_cpu = False


def is_adapter(name: str) -> bool:
    return (Path(name) / "adapter_config.json").is_file()


def _load_adapter(folder: Path, device: str, dtype: str, device_map: Any, revision: str | None) -> tuple[Any, Any]:
    """On its base model and unmerged, as merging in 16 bits would round a small update away."""
    peft = import_extra("peft", "training")
    try:
        config = peft.PeftConfig.from_pretrained(str(folder))
        base = config.base_model_name_or_path
        if config.is_prompt_learning or not base or Path(base).resolve() == folder.resolve():
            raise ValueError("it is not a weight adapter that names its base model")
        if not (folder / "adapter_model.safetensors").is_file():
            raise ValueError("it has no adapter_model.safetensors")
        module, tokenizer = load(base, device, dtype, device_map, revision or config.revision)
        module = module.merge_and_unload() if is_adapter(base) else module  # As when this one was trained.
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "Found missing adapter keys")
            return peft.PeftModel.from_pretrained(module, str(folder)), tokenizer
    except ForeknowError:
        raise
    except Exception as error:  # peft and safetensors each raise their own kinds.
        raise ForeknowError(
            f"Cannot load the adapter in {folder}: {first_line(error)}. Give a whole LoRA folder, and check "
            "base_model_name_or_path in its adapter_config.json."
        ) from error


def wrap(source: Any, tokenizer: Any, backend: str | None) -> tuple[Hooks, Any]:
    """The back end that `source` already belongs to, or the one asked for."""
    if backend not in (None, *BACKENDS):
        raise ForeknowError(f"Unknown back end {backend!r}. {suggest(str(backend), BACKENDS)}")
    libraries = {cls.__module__.partition(".")[0] for cls in type(source).__mro__}
    if "transformer_lens" in libraries:
        return TransformerLens(source), tokenizer or _as_published(source.tokenizer)
    if "nnsight" in libraries:
        if not getattr(source, "dispatched", True):
            source.dispatch()
        return Nnsight(source), tokenizer or _required(getattr(source, "tokenizer", None))
    if "torch" not in libraries or not hasattr(source, "get_decoder"):
        raise ForeknowError(
            f"A {type(source).__name__} is not a model that foreknow can use. Pass a name, a folder, a "
            "transformers causal LM, an nnsight model or a TransformerBridge."
        )
    _required(tokenizer)
    if backend == "nnsight":
        nnsight = import_extra("nnsight", "nnsight")
        wrapper = nnsight.TransformersModel(source, tokenizer=copy.deepcopy(tokenizer), task="text-generation")
        return Nnsight(wrapper), tokenizer
    if backend == "transformer-lens":
        lens = import_extra("transformer_lens.model_bridge", "transformer-lens")
        source = source.merge_and_unload() if hasattr(source, "peft_config") else source
        source.set_attn_implementation("eager")
        bridge = lens.TransformerBridge.boot_transformers(
            source.name_or_path,
            hf_model=source,
            tokenizer=copy.deepcopy(tokenizer),
            device=source.device,
            dtype=source.dtype,
        )
        return TransformerLens(bridge), tokenizer
    return Hooks(source), tokenizer


def _required(tokenizer: Any) -> Any:
    if tokenizer is None:
        raise ForeknowError("A loaded model needs its tokenizer: pass Model(model, tokenizer).")
    return tokenizer


def _as_published(tokenizer: Any) -> Any:
    """TransformerLens makes its tokenizer add a BOS token, whether or not the model was trained with one."""
    try:
        return AutoTokenizer.from_pretrained(_required(tokenizer).name_or_path)
    except (OSError, ValueError):
        return _required(None)
