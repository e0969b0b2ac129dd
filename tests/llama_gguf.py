"""Converts a Llama model with a byte-level tokenizer, such as SmolLM2, to a float32 GGUF file for llama.cpp.

python tests/llama_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct 135M.gguf
"""

import json
import sys

import gguf


def write_gguf(module, tokenizer, path):
    """Write a transformers model and its tokenizer to `path`."""
    config, writer = module.config, gguf.GGUFWriter(path, "llama")
    assert config.model_type == "llama" and config.rope_parameters["rope_type"] == "default"
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    _add_tokenizer(writer, tokenizer, config.vocab_size)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in module.named_parameters():  # A tied head is left out, as llama.cpp expects.
        values = weight.detach().float().numpy()
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbouring pairs, not halves.
            halves = values.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            values = halves.swapaxes(1, 2).reshape(values.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(writer, tokenizer, size):
    described = json.loads(tokenizer.backend_tokenizer.to_str())
    control = {token["id"] for token in described["added_tokens"] if token["special"]}
    splits_digits = "Digits" in json.dumps(described["pre_tokenizer"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm" if splits_digits else "gpt-2")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(range(size)))
    writer.add_token_types([gguf.TokenType.CONTROL if n in control else gguf.TokenType.NORMAL for n in range(size)])
    writer.add_token_merges([" ".join(pair) for pair in described["model"]["merges"]])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(tokenizer("a").input_ids[0] == tokenizer.bos_token_id)
    if tokenizer.chat_template:
        writer.add_chat_template(tokenizer.chat_template)


if __name__ == "__main__":
    from transformers import AutoModelForCausalLM, AutoTokenizer

    for name, out in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
        write_gguf(AutoModelForCausalLM.from_pretrained(name), AutoTokenizer.from_pretrained(name), out)
