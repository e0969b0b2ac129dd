import runpy
from pathlib import Path

import numpy as np
import parity
import pytest
import tiny

from foreknow import Direction, Model
from foreknow.activations import capture
from foreknow.activations.engines.shortcuts import choose_shortcut
from foreknow.activations.requests import Decoding, Read
from foreknow.files import write_json
from foreknow.records.direction import SITES

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
LIBRARIES = {"nnsight": "nnsight", "transformer-lens": "transformer_lens"}


def work(model, **options):
    queries = parity.queries(model)[:2]
    request = parity.request(model, decoding=Decoding(3), reads=tuple(map(Read, SITES)))
    edits = parity.edits(model, 2, cells=2)
    return parity.respond(model, queries, request, **options), parity.grid(model, queries, edits, **options)


@pytest.fixture(scope="module")
def core():
    model = Model(NAME, device="cpu")
    return model, *work(model, tuned=False)


@pytest.mark.real_model
@pytest.mark.parametrize("backend", ["hooks", *LIBRARIES])
def test_every_back_end_agrees_with_the_plain_path_on_a_real_model(core, backend, tmp_path):
    pytest.importorskip(LIBRARIES.get(backend, "torch"))
    reference, replies, grid = core
    model = reference if backend == "hooks" else Model(NAME, device="cpu", backend=backend)
    assert model.fingerprint == reference.fingerprint and choose_shortcut(model.network, 100).shares_prefix
    ours = work(model)
    parity.assert_same_replies(ours[0], replies)
    parity.assert_same_grid(ours[1], grid)
    if backend == "hooks":
        return
    direction = Direction(parity.edits(reference, 1).units[0], 12, 5.0, reference.fingerprint)
    write_json(tmp_path / "direction.json", direction.to_json())
    example = runpy.run_path(Path(__file__).parents[3] / "examples" / f"steer_with_{LIBRARIES[backend]}.py")
    own, logprobs = example["steer"](NAME, tmp_path, "The capital of France is", 2.0)
    query = reference.chat.query([("raw", "The capital of France is")])
    edits = parity.edits(reference, 1, cells=1, layer=12, amounts=np.array([[10.0]]))
    np.testing.assert_allclose(logprobs[[5, 40, 99]], parity.grid(reference, [query], edits).logprobs[0, 0], atol=2e-3)
    passed = Model(own)
    assert passed.network.backend.name == backend
    np.testing.assert_allclose(capture(passed, ["Hi there"], [3]), capture(reference, ["Hi there"], [3]), atol=0.01)


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
@pytest.mark.parametrize("backend", LIBRARIES)
def test_back_ends_on_tiny_models(backend, architecture, tmp_path):
    pytest.importorskip(LIBRARIES[backend])
    folder = tiny.save(tmp_path, architecture)
    ours, theirs = work(Model(folder, backend=backend)), work(Model(folder), tuned=False)
    parity.assert_same_replies(ours[0], theirs[0])
    parity.assert_same_grid(ours[1], theirs[1])
