"""An exported control vector, in the real llama.cpp where `llama-server` is on the PATH."""

import http.client
import json
import shutil
import socket
import subprocess
import time

import numpy as np
import pytest
import tiny

import foreknow
from foreknow import Direction, ForeknowError, Intervention

gguf = pytest.importorskip("gguf")
VECTOR = np.random.default_rng(0).normal(size=32)


def write_gguf(module, path):
    """Convert the tiny Llama. Prompts are sent as token numbers, so the vocabulary is a stand-in."""
    config, writer = module.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(256)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list([f"t{n}" for n in range(config.vocab_size - 1)] + ["Ċ"])
    writer.add_token_merges(["t 0"])
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(1)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, tensor in module.state_dict().items():
        values = tensor.numpy()
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbouring pairs, not halves.
            values = (
                values.reshape(-1, 2, config.head_dim // 2, config.hidden_size).swapaxes(1, 2).reshape(values.shape)
            )
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def served_log_odds(folder, tokens, words, *flags):
    """Start a server on a socket file of its own, and read the log-odds of one token against another."""
    address, log = folder / "llama.sock", folder / "log"
    address.unlink(missing_ok=True)
    command = ["llama-server", "-m", "model.gguf", "--host", address.name, "-t", "1", "-np", "1", "-fa", "off"]
    command += ["-ctk", "f32", "-ctv", "f32", "--offline", *flags]
    request = json.dumps({"prompt": tokens, "n_predict": 1, "n_probs": 262, "temperature": 0})
    with log.open("w") as output, subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as server:
        try:
            for _ in range(600):
                assert server.poll() is None, log.read_text()
                if reply := posted(address.name, request):
                    chances = {
                        row["id"]: row["logprob"] for row in reply["completion_probabilities"][0]["top_logprobs"]
                    }
                    return chances[words[0]] - chances[words[1]]
                time.sleep(0.1)
        finally:
            server.kill()
    pytest.fail(log.read_text())


def posted(address, request):
    """Return the server's reply, or None while it is still loading."""
    connection = http.client.HTTPConnection("localhost")
    with socket.socket(socket.AF_UNIX) as connection.sock:
        if connection.sock.connect_ex(address):
            return None
        connection.request("POST", "/completion", request)
        response = connection.getresponse()
        return None if response.status == 503 else json.load(response)


@pytest.mark.skipif(not shutil.which("llama-server"), reason="llama.cpp is not on the PATH")
def test_llama_cpp_shifts_the_same_log_odds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # A socket's path must be short.
    model, prompt = tiny.model(), "Is it so?"
    write_gguf(model.module, tmp_path / "model.gguf")
    tokens, words = list(model.encode(prompt).tokens), model.tokenizer.convert_tokens_to_ids(["Y", "N"])

    def log_odds(*interventions):
        return float(model.score([prompt], ["Y", "N"], interventions=interventions)[0] @ [1, -1])

    assert served_log_odds(tmp_path, tokens, words) == pytest.approx(log_odds(), abs=2e-3)
    for layer, dose in ((1, 2), (2, -3)):
        direction = Direction.from_array(VECTOR, layer)
        foreknow.export_control_vector(direction, tmp_path / "vector.gguf", dose)
        expected = log_odds(Intervention(direction, dose, positions="all"))
        served = served_log_odds(tmp_path, tokens, words, "--control-vector", "vector.gguf")
        assert abs(expected - log_odds()) > 0.1 and served == pytest.approx(expected, abs=2e-3)


def test_the_file_holds_the_dosed_vector_and_never_replaces_a_model(tmp_path, cli):
    Direction.from_array(VECTOR, 2).save(tmp_path)
    assert cli("export", tmp_path, "--out", tmp_path / "v.gguf", "--dose", -2)[0] == 0
    (tensor,) = gguf.GGUFReader(tmp_path / "v.gguf").tensors
    assert tensor.name == "direction.2" and tensor.data == pytest.approx(-2 * VECTOR, rel=1e-5)
    write_gguf(tiny.module(), tmp_path / "model.gguf")
    with pytest.raises(ForeknowError, match="Give a new name"):
        foreknow.export_control_vector(tmp_path, tmp_path / "model.gguf")
    for refused in (Direction.from_array(VECTOR, 0), Direction.from_array(VECTOR, 1, site="mlp")):
        with pytest.raises(ForeknowError, match="from layer 1 on"):
            foreknow.export_control_vector(refused, tmp_path / "v.gguf")
