"""Loads a model from a name or a folder, or takes a loaded object, and finds its back end and tokenizer."""

import copy
import sys
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from huggingface_hub import try_to_load_from_cache
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, AutoTokenizer
from transformers.utils import logging

from foreknow.activations.engines import adapters
from foreknow.activations.engines.backends import Hooks, Nnsight, TransformerLens
from foreknow.activations.engines.devices import FOUR_BITS, choose_device, choose_dtype
from foreknow.errors import ForeknowError, first_line, import_extra, suggest
from foreknow.progress import notice

BACKENDS = ("hooks", "nnsight", "transformer-lens")
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer.model", "vocab.json", "tekken.json")


class Placement(NamedTuple):
    """Where, and in what dtype, a model is loaded."""

    device: str
    dtype: str
    device_map: Any


class Loaded(NamedTuple):
    """A model as it comes from a name or a folder."""

    module: Any
    tokenizer: Any
    commit: str | None
    """The hub's commit that the files came from. A folder has none."""


def load(name: str, placement: Placement, revision: str | None, multimodal: bool = False) -> Loaded:
    """Load a model, or an adapter with its base model.

    Args:
        name: A Hugging Face name or a folder.
        placement: The device, dtype and device map.
        revision: A branch, tag or commit on the hub.
        multimodal: Keep the wrapper round the language model of a checkpoint that also reads images.
    """
    if adapters.is_adapter(name):
        return _load_adapter(Path(name), placement, revision)
    where = choose_device(placement.device)
    options: dict[str, Any] = {"dtype": choose_dtype(placement.dtype, where)}
    options["device_map"] = placement.device_map or {"": where}
    if name.startswith((".", "/", "~")) and not Path(name).is_dir():
        raise ForeknowError(f"The model folder {name} does not exist. Give --model the folder that holds config.json.")
    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    notice(f"Loading {name}")
    try:
        config = AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)
        if getattr(config.get_text_config(), "attn_logit_softcapping", None):
            options["attn_implementation"] = "eager"  # SDPA silently drops the cap.
        if placement.dtype == FOUR_BITS:
            options["quantization_config"] = _four_bits(name, config, options["dtype"])
        tokenizer = _load_tokenizer(name, revision)
        module, report = _model_class(config, multimodal).from_pretrained(
            name, revision=revision, trust_remote_code=False, output_loading_info=True, **options
        )
    except ForeknowError:
        raise
    except torch.OutOfMemoryError as error:
        raise ForeknowError(
            f"{name} does not fit on {where}. Spread it with --device-map auto, or use --dtype 4bit."
        ) from error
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
    return Loaded(module, tokenizer, _commit(name, revision))


def _load_tokenizer(name: str, revision: str | None = None) -> Any:
    return AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)


def _model_class(config: Any, multimodal: bool) -> Any:
    """Choose the class to load with. Some families, such as Mistral 3, exist only in a wrapper that reads images."""
    has_wrapper = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING and not config.is_encoder_decoder
    if has_wrapper and (multimodal or type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING):
        return AutoModelForImageTextToText
    return AutoModelForCausalLM


def _four_bits(name: str, config: Any, compute_dtype: torch.dtype) -> Any:
    import_extra("bitsandbytes", "4bit")
    published = getattr(config, "quantization_config", None)
    if published and not published.get("load_in_4bit"):
        raise ForeknowError(f"{name} is quantised already, so it cannot be loaded in 4 bits. Use --dtype auto.")
    return transformers.BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=compute_dtype
    )


def _commit(name: str, revision: str | None) -> str | None:
    """Return the hub's commit that a model was loaded from, which is the name of its folder in the hub's cache."""
    cached = None if Path(name).is_dir() else try_to_load_from_cache(name, "config.json", revision=revision)
    return Path(cached).parent.name if isinstance(cached, str) else None


def keep_weights_as_packed(module: Any) -> None:
    """Stop bitsandbytes from repacking 4-bit weights during a pass, as it does on some CPUs.

    That would round their scales, so that the model would no longer be the one that was fingerprinted.
    """
    for part in module.modules():
        if vars(part).get("support_avx512bf16_for_cpu"):
            part.support_avx512bf16_for_cpu = False


def _load_adapter(folder: Path, placement: Placement, revision: str | None) -> Loaded:
    """Load an adapter on its base model, unmerged, with the tokenizer and the template that it was saved with."""
    peft = import_extra("peft", "training")
    try:
        config = peft.PeftConfig.from_pretrained(str(folder))
        base = config.base_model_name_or_path
        if config.is_prompt_learning or not base or Path(base).resolve() == folder.resolve():
            raise ValueError("it is not a weight adapter that names its base model")
        if not (folder / adapters.WEIGHTS_FILE).is_file():
            raise ValueError(f"it has no {adapters.WEIGHTS_FILE}")
        shapes = adapters.saved_shapes(folder)
        multimodal = any(".language_model." in name for name in shapes)
        module, tokenizer, commit = load(base, placement, revision or config.revision, multimodal)
        if adapters.is_adapter(base):
            module = adapters.fold(module)  # As when this one was trained.
        _fit_embeddings(module, shapes)
        own_tokenizer = _adapters_tokenizer(folder, tokenizer)
        if len(own_tokenizer) > max(len(tokenizer), module.get_input_embeddings().weight.shape[0]):
            raise ValueError("its tokenizer has new tokens, and its file has no embeddings for them")
        return Loaded(adapters.attach(module, folder, config), own_tokenizer, commit)
    except ForeknowError:
        raise
    except Exception as error:  # peft and safetensors each raise their own kinds.
        raise ForeknowError(
            f"Cannot load the adapter in {folder}: {first_line(error)}. Give a whole LoRA folder, and check "
            "base_model_name_or_path in its adapter_config.json."
        ) from error


def _adapters_tokenizer(folder: Path, base_tokenizer: Any) -> Any:
    """Take the tokenizer and the template from an adapter's folder, and what it lacks from the base model."""
    tokenizer = base_tokenizer
    if any((folder / name).is_file() for name in _TOKENIZER_FILES):
        tokenizer = _load_tokenizer(str(folder))
        tokenizer.chat_template = tokenizer.chat_template or base_tokenizer.chat_template
    elif (template := folder / "chat_template.jinja").is_file():
        tokenizer.chat_template = template.read_text(encoding="utf-8")
    return tokenizer


def _fit_embeddings(module: Any, shapes: dict[str, list[int]]) -> None:
    """Resize the embeddings to those in an adapter's file, which has more rows if it was trained with new tokens."""
    embedding = module.get_input_embeddings()
    path = next(path for path, part in module.named_modules() if part is embedding)
    for name, shape in shapes.items():
        if name.endswith((f"{path}.weight", f"{path}.base_layer.weight")) and shape[0] != embedding.weight.shape[0]:
            module.resize_token_embeddings(shape[0], mean_resizing=False)


def wrap(source: Any, tokenizer: Any, backend: str | None) -> tuple[Hooks, Any]:
    """Return the back end that `source` already belongs to, or the one asked for, and the tokenizer."""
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
        source = adapters.fold(source, into_weights=True) if hasattr(source, "peft_config") else source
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
    """Load a tokenizer afresh, as TransformerLens makes it add a BOS token even if the model never had one."""
    try:
        return AutoTokenizer.from_pretrained(_required(tokenizer).name_or_path)
    except (OSError, ValueError):
        return _required(None)
