"""Contributions, attribution and patching, against `capture`, hooks written by hand and a planted circuit."""

from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch

from foreknow import Direction, ForeknowError, Intervention, LogOdds, Model
from foreknow.circuits import Circuit, decompose, find_circuit, promoted_tokens
from foreknow.circuits.cases import halves, pairs

PROMPTS = ["The old mill", "A river ran by it, slowly"]
MARKED = [f"{number * 7} {'az'[number % 2] * 6}?" for number in range(24)]
Y = np.arange(24) % 2 == 0
MARK, SIGNAL, DECISION, CONSTANT = 0, 1, 2, 3
"""The dimensions of the residual stream that the planted circuit uses."""


def any_direction(layer=2, site="residual"):
    return Direction.from_array(np.random.default_rng(0).normal(size=32), layer, site=site)


def with_random_constants(module):
    """A new model's biases are 0 and its norms' gains 1, which would hide a wrong treatment of either."""
    with torch.no_grad():
        for weight in module.parameters():
            if weight.ndim == 1:
                weight += 0.3 * torch.randn_like(weight)
    return Model(module, tiny.tokenizer(), engine="plain")


FAMILIES = ["llama", "gemma2", "olmo2", "glm4", "granite", "gpt2", "neox", "gptj", "bloom", "qwen3_5", "gpt_oss"]


@pytest.mark.parametrize("family", FAMILIES)
def test_contributions_sum_to_the_projection(family):
    model, direction = with_random_constants(tiny.module(family)), any_direction()
    parts = decompose(model, PROMPTS, direction, [True, False], positions="all")
    projections = model.capture(PROMPTS, [2], positions="all")[:, 0] @ direction.vector
    assert parts.values.sum(axis=1) == pytest.approx(projections, abs=1e-4)
    assert sum(row.gap for row in parts.contributions) == pytest.approx(projections[0] - projections[1], abs=1e-4)
    assert sum(row.kind == "head" for row in parts.contributions) == (4 if family == "qwen3_5" else 12)


def test_a_head_is_its_own_columns_of_the_output_projection_whatever_its_size():
    model, direction = tiny.model("qwen3", head_dim=16), any_direction(1, "attention")
    projection, seen = model.module.model.layers[1].self_attn.o_proj, []
    with projection.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0, -1])), torch.no_grad():
        model.module(torch.tensor([model.encode(PROMPTS[0]).tokens]))
        expected = [(projection.weight[:, n : n + 16] @ seen[0][n : n + 16]).numpy() for n in range(0, 64, 16)]
    parts = decompose(model, PROMPTS[:1], direction)
    assert list(parts.table().sort_values("head")["component"]) == [f"head 1.{head}" for head in range(4)]
    assert parts.values[0] == pytest.approx(np.array(expected) @ direction.vector, abs=1e-5)


def test_an_adapter_counts_and_a_hook_that_adds_to_the_stream_is_refused():
    peft = pytest.importorskip("peft")
    module = peft.get_peft_model(tiny.module(), peft.LoraConfig(target_modules=["o_proj"], init_lora_weights=False))
    model, direction = Model(module, tiny.tokenizer(), engine="plain"), any_direction()
    expected = model.capture(PROMPTS, [2])[:, 0] @ direction.vector
    assert decompose(model, PROMPTS, direction).values.sum(axis=1) == pytest.approx(expected, abs=1e-4)
    hook = model.network.blocks[1].register_forward_hook(lambda _, __, out: out + torch.tensor(direction.vector))
    with hook, pytest.raises(ForeknowError, match="miss the projection"):
        decompose(model, PROMPTS, direction)


@pytest.fixture(scope="module")
def planted():
    """Head 1.2 averages a mark on the letter a into the signal. MLP 2 turns the signal into a Yes."""
    module, tokenizer = tiny.module(tie_word_embeddings=False, num_key_value_heads=4), tiny.tokenizer()
    blocks, head = module.model.layers, slice(16, 24)
    with torch.no_grad():
        for weight in blocks.parameters():
            if weight.ndim == 2:
                weight *= 0.2
        embedding = module.model.embed_tokens.weight
        embedding[:, :4] = torch.tensor([0.0, 0.0, 0.0, 1.0])
        embedding[tokenizer.convert_tokens_to_ids("a"), MARK] = 1
        attention = blocks[1].self_attn
        attention.q_proj.weight[head] = attention.v_proj.weight[head] = attention.o_proj.weight[:, head] = 0
        attention.v_proj.weight[16, MARK], attention.o_proj.weight[SIGNAL, 16] = 1, 0.5
        mlp = blocks[2].mlp
        mlp.gate_proj.weight[0] = mlp.up_proj.weight[0] = mlp.down_proj.weight[:, 0] = 0
        mlp.gate_proj.weight[0, CONSTANT], mlp.up_proj.weight[0, SIGNAL], mlp.down_proj.weight[DECISION, 0] = 1, 1, 0.1
        module.lm_head.weight[:] = 0
        module.lm_head.weight[[tokenizer.convert_tokens_to_ids(token) for token in ("Y", "ĠY")], DECISION] = 1
    return Model(module, tokenizer), Direction.from_array(np.eye(32)[SIGNAL], 1, spread=0.2)


def test_the_planted_writer_is_found(planted):
    model, direction = planted
    assert decompose(model, MARKED, direction, Y).rows()[0].component == "head 1.2"
    circuit = find_circuit(model, MARKED, direction, Y, top=1)
    assert (circuit.top, circuit.verdict) == (["head 1.2"], "confirmed")
    assert [circuit.share(circuit.patching), circuit.share(circuit.ablation)] == pytest.approx([1, 1], abs=0.15)
    assert circuit.ranking[0].attribution == pytest.approx(circuit.patching.effect.value, rel=0.2)
    assert Circuit.from_json(circuit.to_json()) == circuit
    assert circuit.plot().axes and "head 1.2" in circuit._repr_html_()


def test_labels_that_mean_nothing_give_no_circuit(planted):
    model, direction = planted
    unrelated = np.arange(24) % 4 < 2
    assert find_circuit(model, MARKED, direction, unrelated, top=1).verdict == "no effect to explain"


@pytest.mark.parametrize("words", [("Yes", "No"), ("No", "Yes")])
def test_the_planted_reader_is_found(planted, words):
    model, direction = planted
    circuit = find_circuit(model, MARKED[1::2], direction, readout=LogOdds(*words), top=1)
    assert (circuit.top, circuit.verdict) == (["mlp 2"], "confirmed")
    assert circuit.total.sign() == (1 if words[0] == "Yes" else -1)
    assert circuit.share(circuit.ablation) > 0.8
    assert len(set(circuit.patching.controls)) == len(circuit.patching.controls) == 4


@pytest.mark.parametrize(("family", "engine"), [("llama", "tuned"), ("llama", "plain"), ("gemma2", "tuned")])
def test_real_patching_is_what_hooks_give_and_attribution_is_its_slope(family, engine):
    module = tiny.module(family)
    model, direction = Model(module, tiny.tokenizer(), engine=engine), any_direction(0)
    query = model.encode([{"role": "user", "content": "Why is it so?"}], "is it")
    asked = {"readout": LogOdds("Y"), "positions": "question", "dose": 0.002}
    circuit = find_circuit(model, [query] * 6, direction, **asked)
    row = next(row for row in circuit.ranking if row.kind == "head")
    projection, head = module.model.layers[row.layer].self_attn.o_proj, slice(8 * row.head, 8 * row.head + 8)

    plain = Model(module, model.tokenizer, engine="plain")

    def log_odds(*interventions):
        logprob = plain.score([query], ["Y"], interventions=interventions)[0, 0]
        return logprob - np.log1p(-np.exp(logprob))

    def patch(_, inputs):
        inputs[0][..., head] = seen[-1][..., head]

    seen = []
    with projection.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].clone())):
        steered = log_odds(Intervention(direction, 0.002, positions="question"))
    with projection.register_forward_pre_hook(patch):
        patched = log_odds()
    assert circuit.total.value == pytest.approx(steered - log_odds(), abs=5e-6)
    assert row.patched.value == pytest.approx(patched - log_odds(), abs=5e-6)
    assert abs(row.patched.value) > 2e-5
    assert (len(circuit.top), len(set(circuit.patching.controls))) == (3, 19)
    assert row.attribution == pytest.approx(row.patched.value, rel=0.1)


def test_pairs_share_no_prompt_and_no_group_lies_in_both_halves():
    rng = np.random.default_rng(0)
    y, groups = rng.random(80) < 0.4, rng.integers(50, size=80)
    cases = pairs(y, groups, groups % 3, rng)
    rows = [row for case in cases for row in case.rows]
    assert len(set(rows)) == len(rows) > 20
    assert all(y[a] and not y[b] and groups[a] % 3 == groups[b] % 3 for (a, b), _ in cases)
    first, second = ({groups[row] for case in half for row in case.rows} for half in halves(cases, rng))
    assert not first & second


@pytest.mark.parametrize(
    ("family", "changes"),
    [("granite", {"logits_scaling": 8.0}), ("gemma2", {"final_logit_softcapping": 2.0}), ("gpt2", {})],
)
def test_the_lens_has_the_norm_once_then_the_scale_or_cap_and_no_bias(family, changes):
    model, direction = with_random_constants(tiny.module(family, **changes)), any_direction()
    vector, module = direction.vector, model.module
    if family == "gpt2":
        normed = (vector - vector.mean()) / vector.std() * module.transformer.ln_f.weight.detach().numpy()
    else:
        normed = vector * 32**0.5 * (module.model.norm.weight.detach().numpy() + (family == "gemma2"))
    logits = module.lm_head.weight.detach().numpy() @ normed
    expected = {"granite": logits / 8, "gemma2": 2 * np.tanh(logits / 2), "gpt2": logits}[family]
    found = promoted_tokens(model, direction, top=3)
    assert [row.id for row in found.promoted] == list(np.argsort(-expected)[:3])
    assert [row.logit for row in found.suppressed] == pytest.approx(np.sort(expected)[:3], abs=1e-4)


def test_bad_arguments_are_refused(planted):
    model, direction = planted
    for message, arguments in {
        "either `y`": {},
        "one true or false": {"y": Y[:3]},
        "one token only": {"y": Y, "positions": "all"},
        "19 or more": {"y": Y, "controls": 3},
        "6 or more independent": {"y": Y, "groups": [0] * 24},
        "other than 0": {"readout": LogOdds("Yes", "No"), "dose": 0},
    }.items():
        with pytest.raises(ForeknowError, match=message):
            find_circuit(model, MARKED, direction, **arguments)
    with pytest.raises(ForeknowError, match="earlier layer"):
        find_circuit(model, MARKED, replace(direction, layer=2), readout=LogOdds("Yes", "No"))
    with pytest.raises(ForeknowError, match="cannot be split"):
        decompose(tiny.model("mamba"), MARKED, direction)
    with pytest.raises(ForeknowError, match="other weights"):
        decompose(model, MARKED, replace(direction, fingerprint=tiny.model().fingerprint))


@pytest.mark.parametrize("family", ["gpt2", "gemma2"])
def test_worked_examples_run_once_and_give_what_the_plain_path_gives(family):
    module = tiny.module(family, **({"sliding_window": 512} if family == "gemma2" else {}))
    examples = [{"role": "system", "content": "Be brief. " * 12}]
    chats = [[*examples, {"role": "user", "content": question}] for question in MARKED[:12]]
    found, fed = {}, []
    module.get_input_embeddings().register_forward_pre_hook(lambda _, inputs: fed.append(inputs[0].shape[1]))
    for engine in ("plain", "tuned"):
        model, direction = Model(module, tiny.tokenizer(), engine=engine), any_direction(1)
        fed.clear()
        numbers = decompose(model, chats[:3], direction).values.ravel().tolist()
        writers = find_circuit(model, chats, direction, Y[:12], top=1)
        readers = find_circuit(model, chats[:6], direction, readout=LogOdds("Y"), top=1)
        for circuit in (writers, readers):
            numbers += [row.attribution for row in circuit.ranking]
            numbers += circuit.patching.controls + circuit.ablation.controls
        found[engine] = numbers
    assert found["tuned"] == pytest.approx(found["plain"], abs=2e-4)
    assert sum(length > 100 for length in fed) == 3


def test_a_notebook_gets_pictures_and_the_verdict(planted):
    model, direction = planted
    readers = find_circuit(model, MARKED[1::2], direction, readout=LogOdds("Yes", "No"), top=1)
    assert "Confirmed: mlp 2." in readers._repr_html_() and "Almost any direction" in readers._repr_html_()
    assert promoted_tokens(model, direction, top=1).plot()._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(ForeknowError, match="must be a loaded model"):
        decompose("gpt2", PROMPTS, direction)
