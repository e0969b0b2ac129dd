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
write_gguf = pytest.importorskip("llama_gguf").write_gguf
VECTOR = np.random.default_rng(0).normal(size=32)


def served_log_odds(folder, tokens, words, *flags):
    """Start a server on a socket file of its own, and read the log-odds of one token against another."""
    address, log = folder / "llama.sock", folder / "log"
    address.unlink(missing_ok=True)
    command = ["llama-server", "-m", "model.gguf", "--host", address.name, "-t", "1", "-np", "1", "-fa", "off"]
    command += ["-ctk", "f32", "-ctv", "f32", "--offline", *flags]
    whole_character = {"logit_bias": [[words[0], 100]]}  # The server reports nothing for a token that is part of one.
    request = json.dumps({"prompt": tokens, "n_predict": 1, "n_probs": 262, "temperature": 0} | whole_character)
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
    write_gguf(model.module, model.tokenizer, tmp_path / "model.gguf")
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
    write_gguf(tiny.module(), tiny.tokenizer(), tmp_path / "model.gguf")
    with pytest.raises(ForeknowError, match="Give a new name"):
        foreknow.export_control_vector(tmp_path, tmp_path / "model.gguf")
    for refused in (Direction.from_array(VECTOR, 0), Direction.from_array(VECTOR, 1, site="mlp")):
        with pytest.raises(ForeknowError, match="from layer 1 on"):
            foreknow.export_control_vector(refused, tmp_path / "v.gguf")
