"""What some model families do differently inside their blocks."""

from types import SimpleNamespace

import numpy as np
import parity
import pytest
import tiny
import torch

from foreknow import Direction, ForeknowError, Intervention, Model
from foreknow.activations.engines import devices, shortcuts
from foreknow.activations.engines.diagnosis import diagnose
from foreknow.activations.engines.shared_prefix import SharedPrefixSession
from foreknow.activations.engines.shortcuts import SHORTCUTS, check_shortcut

PROMPTS = ["The same start, then one thing", "The same start, then another"]
SUMS = ["llama", "gemma2", "gemma3", "olmo2", "glm4", "granite", "bloom", "neox", "gpt_oss", "qwen3_5"]


@pytest.mark.parametrize("architecture", SUMS)
def test_the_two_sites_add_up_to_a_blocks_change_of_the_residual(architecture):
    model = Model(tiny.module(architecture), tiny.tokenizer(), engine="plain")
    residual, attention, mlp = (model.capture(["Hello"], site=site) for site in ("residual", "attention", "mlp"))
    np.testing.assert_allclose((attention + mlp)[:, 1:], np.diff(residual, axis=1), atol=1e-4)
    # What is added at the mlp site reaches the residual stream as it is.
    direction = Direction.from_array(np.arange(32.0), 1, site="mlp")
    steered = model.capture(["Hello"], [1], interventions=[Intervention(direction, 2.0)])
    np.testing.assert_allclose((steered - residual[:, 1:2])[0, 0], direction.offset(2.0), atol=1e-4)


@pytest.mark.parametrize("architecture", ["gemma2", "olmo2", "granite"])
@pytest.mark.parametrize(("backend", "library"), [("nnsight", "nnsight"), ("transformer-lens", "transformer_lens")])
def test_the_back_ends_agree_on_the_two_sites(architecture, backend, library, tmp_path):
    pytest.importorskip(library)
    folder = tiny.save(tmp_path, architecture)
    ours, theirs = Model(folder, engine="plain"), Model(folder, backend=backend, engine="plain")
    for site in ("attention", "mlp"):
        np.testing.assert_allclose(theirs.capture(["Hi"], site=site), ours.capture(["Hi"], site=site), atol=1e-3)


def test_sites_that_do_not_add_up_are_refused(monkeypatch):
    model = tiny.model("granite")
    monkeypatch.setattr("foreknow.activations.engines.backends.Hooks._scaled", lambda _, taps: taps)
    with pytest.raises(ForeknowError, match="do not add up"):
        model.capture(PROMPTS, site="mlp")
    assert model.capture(PROMPTS).shape == (2, 3, 32) and "residual site" in diagnose(model.network).site_problem


@pytest.mark.parametrize(
    ("architecture", "path", "reason"),
    [
        ("gemma2", "copied prefix cache", "capped scores"),
        ("gpt_oss", "copied prefix cache", "attention sinks"),
        ("qwen3_5", "padded batches", "not every block is an attention block"),
        ("gemma3", "padded batches", "window of 16 tokens"),
    ],
)
def test_a_slower_path_is_right_and_is_announced_once_and_recorded(architecture, path, reason, capsys):
    window = {"sliding_window": 512} if architecture in ("gemma2", "gpt_oss") else {}
    model = tiny.model(architecture, **window)
    queries, request = parity.queries(model)[:2], parity.request(model)
    parity.assert_same_replies(
        parity.respond(model, queries, request), parity.respond(model, queries, request, tuned=False)
    )
    model.capture(PROMPTS)
    (sentence,) = model.engine.describe()["fallbacks"]
    assert path in sentence and reason in sentence and capsys.readouterr().err.count(sentence) == 1


def test_a_diagnosis_names_the_path_that_is_wrong(monkeypatch):
    attend = SharedPrefixSession.attend
    monkeypatch.setattr(SharedPrefixSession, "attend", lambda *arguments: attend(*arguments) * 1.02)
    found = diagnose(tiny.model().network)
    assert [path.agrees for path in found.paths] == [False, True, True] and found.path == "copied prefix cache"
    assert found.paths[0].error > found.paths[0].tolerance and found.gradient_problem is None


def test_attention_scores_keep_their_precision_beside_large_key_biases():
    generator = torch.Generator().manual_seed(0)
    query, key, value = (torch.randn(1, 2, n, 16, generator=generator) for n in (1, 12, 12))
    query, key, value = query.bfloat16(), (key + 60).bfloat16(), value.bfloat16()
    session = SharedPrefixSession(tiny.model().network, (), 1, 1)
    session.shared, session.mask = {0: (key[:, :, :11], value[:, :, :11])}, torch.ones(1, 1, dtype=torch.bool)
    session._calls, session._last_bias, session._remember = 0, None, False
    expected = torch.nn.functional.scaled_dot_product_attention(query.double(), key.double(), value.double(), scale=0.3)
    found = session.attend(0, query, key[:, :, 11:], value[:, :, 11:], 0.3)
    assert (found - expected).norm() < 0.01 * expected.norm()


def test_the_rounding_of_tf32_does_not_force_the_plain_path(monkeypatch):
    network = tiny.model().network
    monkeypatch.setattr(shortcuts, "_trial", lambda *_: 2e-3)
    assert not check_shortcut(network, SHORTCUTS[0]).agrees
    monkeypatch.setattr(type(network), "device", torch.device("cuda"))
    before, torch.backends.cuda.matmul.fp32_precision = torch.backends.cuda.matmul.fp32_precision, "tf32"
    try:
        assert check_shortcut(network, SHORTCUTS[0]).agrees
    finally:
        torch.backends.cuda.matmul.fp32_precision = before


@pytest.mark.parametrize("engine", ["tuned", "plain"])
def test_sensitivity_is_refused_where_a_layer_has_no_backward_pass(engine):
    model = Model(tiny.module("gpt_oss"), tiny.tokenizer(), engine=engine)
    assert model.sensitivity(PROMPTS, ["Y", "N"]).any()
    experts = model.module.model.layers[2].mlp.experts
    experts.forward = torch.no_grad()(experts.forward)
    with pytest.raises(ForeknowError, match=r"layers\.2\.mlp\.experts .* no backward pass"):
        model.sensitivity(PROMPTS, ["Y", "N"])
    assert "no backward pass" in diagnose(model.network).gradient_problem
    del experts.forward
    model.module.hf_quantizer = SimpleNamespace(is_trainable=False)
    with pytest.raises(ForeknowError, match="quantised layers"):
        model.sensitivity(PROMPTS, ["Y", "N"])


@pytest.mark.parametrize(("features", "is_slow"), [({"avx2": True}, True), ({"avx512_bf16": True}, False)])
def test_bfloat16_on_a_cpu_without_its_instructions_gets_a_notice(features, is_slow, monkeypatch):
    notices = []
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    monkeypatch.setattr("foreknow.activations.engines.network._notice_once", notices.append)
    Model(tiny.module(), tiny.tokenizer())
    Model(tiny.module().bfloat16(), tiny.tokenizer())
    assert ["--dtype float32" in sentence for sentence in notices] == [True] * is_slow
    assert devices.slow_dtype_notice(torch.bfloat16, torch.device("cuda")) is None
