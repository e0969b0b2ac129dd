"""Tiny random-weight models with a byte-level tokenizer, which need no download."""

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}assistant:\n{% endif %}"
)
_LLAMA = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 2048,
}
_GPT = {"n_embd": 32, "n_layer": 3, "n_head": 4, "n_positions": 2048}
ARCHITECTURES = {
    "llama": ("llama", _LLAMA),
    "qwen2": ("qwen2", _LLAMA),
    "qwen3": ("qwen3", _LLAMA),
    "gemma": ("gemma", _LLAMA),
    "gemma2": ("gemma2", _LLAMA | {"sliding_window": 16}),
    "gemma3": ("gemma3_text", _LLAMA | {"sliding_window": 16}),
    "gpt2": ("gpt2", _GPT),
    "neox": ("gpt_neox", {k: v for k, v in _LLAMA.items() if k not in ("head_dim", "num_key_value_heads")}),
    "gptj": ("gptj", _GPT | {"rotary_dim": 4}),
    "bloom": ("bloom", {"hidden_size": 32, "n_layer": 3, "n_head": 4}),
    "mamba": ("mamba", {"hidden_size": 32, "num_hidden_layers": 3, "state_size": 4}),
}
_EXPERTS = _LLAMA | {"num_experts_per_tok": 2}
_HYBRID = _LLAMA | {
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
}
SPECIAL = {
    "phi3": ("phi3", _LLAMA),
    "olmo2": ("olmo2", _LLAMA),
    "glm4": ("glm4", _LLAMA),
    "granite": ("granite", _LLAMA | {"residual_multiplier": 0.22}),
    "mixtral": ("mixtral", _EXPERTS | {"num_local_experts": 4}),
    "qwen2_moe": (
        "qwen2_moe",
        _EXPERTS | {"num_experts": 4, "moe_intermediate_size": 24, "shared_expert_intermediate_size": 24},
    ),
    "qwen3_5": ("qwen3_5_text", _HYBRID),
    "gpt_oss": ("gpt_oss", _EXPERTS | {"num_local_experts": 4, "sliding_window": 16}),
}
"""Architectures that only the tests of their own quirks use."""
_VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
MULTIMODAL = {
    "mistral3": (_LLAMA | {"model_type": "mistral"}, _VISION | {"model_type": "pixtral"}),
    "gemma3": (_LLAMA, _VISION),
    "qwen3_5": (_HYBRID, {"hidden_size": 16, "intermediate_size": 16, "depth": 1, "num_heads": 2}),
}
"""The sizes of the language model and of the vision tower, in checkpoints that also read images."""


def tokenizer(chat=True):
    symbols = ["<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet()), "ĠY", "ĠN", "ĠT", "ĠF"]
    merges = [("Ġ", letter) for letter in "YNTF"]
    core = Tokenizer(models.BPE({symbol: i for i, symbol in enumerate(symbols)}, merges))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    core.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    template = TEMPLATE if chat else None
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="</s>", pad_token="</s>", chat_template=template
    )


def module(architecture="llama", seed=0, **changes):
    kind, sizes = (ARCHITECTURES | SPECIAL)[architecture]
    tokens = {"vocab_size": 262, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
    torch.manual_seed(seed)
    # Large weights make attention sharp, so that a wrong mask or position shows.
    config = hf.AutoConfig.for_model(kind, initializer_range=0.2, **(sizes | tokens | changes))
    return hf.AutoModelForCausalLM.from_config(config).eval()


def multimodal(family):
    text, vision = MULTIMODAL[family]
    tokens = {"vocab_size": 262, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
    torch.manual_seed(0)
    config = hf.AutoConfig.for_model(family, text_config=text | tokens, vision_config=dict(vision))
    return hf.AutoModelForImageTextToText.from_config(config).eval()


def model(architecture="llama", seed=0, chat=True, backend=None, **changes):
    from foreknow import Model

    return Model(module(architecture, seed, **changes), tokenizer(chat), backend=backend)


def save(folder, architecture="llama", seed=0, chat=True, **changes):
    module(architecture, seed, **changes).save_pretrained(folder)
    tokenizer(chat).save_pretrained(folder)
    return str(folder)
