"""The real llama.cpp and vLLM, where they are installed. FOREKNOW_TEST_VLLM may hold vLLM's arguments, as JSON."""

import json
import os
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress
from importlib.util import find_spec

import pytest
import tiny
from same_answers import assert_greedy_as_torch, assert_samples_as_torch

from foreknow import ForeknowError, Model

SIZES = {"hidden_size": 64, "head_dim": 32, "num_attention_heads": 2, "num_key_value_heads": 1}
"""vLLM has no kernel for smaller heads."""
VLLM = {"dtype": "float32", "max_model_len": 256} | json.loads(os.environ.get("FOREKNOW_TEST_VLLM", "{}"))
needs_vllm = pytest.mark.skipif(not find_spec("vllm"), reason="vLLM is not installed")


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """Its checkpoint asks for a kind of sampling that foreknow never uses."""
    folder = tmp_path_factory.mktemp("served")
    tiny.save(folder, **SIZES)
    sampling = {"do_sample": True, "top_k": 5, "top_p": 0.5, "repetition_penalty": 2.0, "eos_token_id": 1}
    (folder / "generation_config.json").write_text(json.dumps(sampling))
    return Model(folder, dtype="float32")


@contextmanager
def started(command, log):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            while not is_up(port):
                assert server.poll() is None, log.read_text()[-4000:]
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def is_up(port):
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), without_proxy.open(f"http://127.0.0.1:{port}/health"):
        return True
    return False


def assert_as_torch(local, server):
    served = Model(local.engine, server=server)
    assert_greedy_as_torch(served, local, tolerance=2e-3)
    assert_samples_as_torch(served, local)


def assert_another_model_is_refused(url):
    with pytest.raises(ForeknowError, match="log-probabilities differ"):
        Model(tiny.model(seed=1, **SIZES).engine, server=url)


@pytest.mark.skipif(not shutil.which("llama-server"), reason="llama.cpp is not on the PATH")
def test_llama_cpp(local, tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    pytest.importorskip("llama_gguf").write_gguf(tiny.module(**SIZES), local.tokenizer, tmp_path / "model.gguf")
    command = ["llama-server", "-m", tmp_path / "model.gguf", "--offline", "-t", 1, "-c", 1024, "-np", 4]
    command += ["-fa", "off", "-ctk", "f32", "-ctv", "f32", "--repeat-penalty", 2]
    with started(command, tmp_path / "log") as url:
        assert_as_torch(local, url)
        assert_another_model_is_refused(url)
        with pytest.raises(ForeknowError, match="context"):
            Model(local.engine, server=url).generate(["a" * 250], 20)


@needs_vllm
def test_the_server_of_vllm(local, tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("VLLM_NO_USAGE_STATS", "1")
    command = ["vllm", "serve", local.name]
    for name, value in VLLM.items():
        flag = f"--{name.replace('_', '-')}"
        command += [flag] if value is True else [flag, value if isinstance(value, str) else json.dumps(value)]
    with started(command, tmp_path / "log") as url:
        assert_as_torch(local, url)
        assert_another_model_is_refused(url)


@needs_vllm
def test_vllm_in_this_process(local):
    server = {"url": "vllm", "vllm": VLLM}
    assert_as_torch(local, server)
    served = Model(local.engine, server=server)
    assert served.engine.identity().writer and not served.engine.describe()["fallbacks"]
    with pytest.raises(ForeknowError, match="vLLM failed"):
        served.generate(["a" * 300], 2)
