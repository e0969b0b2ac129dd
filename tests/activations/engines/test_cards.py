"""Every model call, and training, on one card and on two: pretend ones everywhere, and real ones where they exist."""

import contextlib
from dataclasses import replace

import numpy as np
import parity
import pytest
import tiny
import torch
from pretend_cards import pretending, spread

from foreknow import Direction, Intervention, Model
from foreknow.activations.engines import editing
from foreknow.activations.engines.diagnosis import diagnose
from foreknow.activations.engines.shared_prefix import SharedPrefixSession
from foreknow.activations.engines.shortcuts import SHORTCUTS, choose_shortcut
from foreknow.activations.requests import Decoding, Read
from foreknow.config import TrainingConfig
from foreknow.training import reinforce, supervised
from foreknow.training.examples import from_chat
from foreknow.training.lora import adapted

PROMPTS = ["The same start, then one thing", "The same start, then another", "The same start."]
CHATS = [[("user", "Say A" + "!" * n), ("assistant", "A")] for n in range(2)]


def on_real_cards(count):
    mark = pytest.mark.skipif(torch.cuda.device_count() < count, reason=f"needs {count} CUDA cards")
    return pytest.param((contextlib.nullcontext, count), id=f"cuda-{count}", marks=mark)


PRETEND = [pytest.param((pretending, count), id=f"pretend-{count}") for count in (1, 2)]


@pytest.fixture(params=[*PRETEND, on_real_cards(1), on_real_cards(2)])
def on_cards(request):
    """Gives a context in which a tiny model is on the cards."""
    context, count = request.param

    @contextlib.contextmanager
    def placed(dtype=torch.float32):
        module = tiny.module().to(dtype)
        with context():
            model = Model(spread(module, count), tiny.tokenizer())
            assert {weight.device.index for weight in module.parameters()} == set(range(count))
            yield model

    return placed


def every_call(model):
    direction = Direction.from_array(np.ones(32), 1, fingerprint=model.fingerprint)
    steer = [Intervention(direction, 2.0, positions="all")]
    found = {
        "capture": model.capture(PROMPTS, site="mlp", positions=-2),
        "score": model.score(PROMPTS, ["Y", "No"], interventions=steer),
        "generate": [reply.logprobs for reply in model.generate(PROMPTS, 2, interventions=steer)],
        "sensitivity": model.sensitivity(PROMPTS, ["Y", "No"]),
        "recomputed": Model(model.module, model.tokenizer, batch_tokens=8).sensitivity(PROMPTS[:1], ["Y", "N"]),
    }
    queries = parity.queries(model)[:2]
    for position in ("last", "from_question"):
        found[position] = parity.grid(model, queries, parity.edits(model, 2, 2, position=position)).divergence
    with model.conversations() as conversations:
        for turns in ([("user", "Hi")], [("user", "Hi"), ("assistant", "A"), ("user", "More" * 30)]):
            replies = conversations.reply({1: turns, 2: [("user", "Ho"), *turns[1:]]}, Decoding(2), capture=True)
    return found | {"conversations": replies[2].residuals}


@pytest.fixture(scope="module")
def on_the_cpu():
    model = tiny.model()
    return model.fingerprint, every_call(model)


def test_every_call_gives_what_the_cpu_gives(on_cards, on_the_cpu):
    fingerprint, expected = on_the_cpu
    with on_cards() as model:
        diagnosis, found = diagnose(model.network), every_call(model)
        assert model.fingerprint == fingerprint
        rows = model.module.lm_head.weight.data
        rows[:8] = rows[:8].flip(0)
        weight = model.module.model.layers[1].mlp.up_proj.weight.data
        before = model.fingerprint
        weight.copy_(weight.flip(0))
        assert fingerprint != before != model.fingerprint
    # A fall-back would hide a mix-up of devices.
    assert [path.problem for path in diagnosis.paths] == [None] * len(SHORTCUTS) and not model.network.fallbacks
    assert diagnosis.gradient_problem is None and diagnosis.site_problem is None
    for call, values in expected.items():
        np.testing.assert_allclose(found[call], values, atol=2e-3, rtol=1e-3, err_msg=call)


def test_every_path_samples_and_drops_finished_rows_alike(on_cards):
    with on_cards() as model:
        queries = [replace(query, options=()) for query in parity.queries(model)[:3]]
        request = parity.request(model, 1.0, reads=(Read(), Read("attention", "question")))
        expected = parity.respond(model, queries, request, tuned=False)
        for shortcut in SHORTCUTS:
            model.network.verified |= {other: other == shortcut for other in SHORTCUTS}
            parity.assert_same_replies(parity.respond(model, queries, request), expected)


def test_a_16_bit_model_has_its_float32_head_there(on_cards):
    expected = Model(tiny.module().bfloat16(), tiny.tokenizer(), engine="plain").sensitivity(PROMPTS[:1], ["Y", "N"])
    with on_cards(torch.bfloat16) as model:
        found = model.sensitivity(PROMPTS[:1], ["Y", "N"])
    assert np.linalg.norm(found - expected) < 0.2 * np.linalg.norm(expected) and not model.network.fallbacks


def train(model, folder):
    settings, examples = TrainingConfig(learning_rate=0.01, batch=2, epochs=2), [from_chat(model, c) for c in CHATS]
    folder.mkdir()
    with adapted(model, "base", settings, 0) as adapter:
        losses = supervised.fine_tune(adapter, examples, settings, 0, folder / "checkpoint", "")
        adapter.checkpoint(folder / "checkpoint", losses)
        adapter.restore(folder / "checkpoint")
        rewarded = [own[0] for own in examples]
        drift = reinforce.update(adapter, rewarded, [1.0, 0.0], settings, 0.1, 0.2, np.random.default_rng(0))
        adapter.publish(folder)
    return [*losses, drift]


@pytest.fixture(scope="module")
def trained_on_the_cpu(tmp_path_factory):
    pytest.importorskip("peft")
    return train(tiny.model(), tmp_path_factory.mktemp("trained") / "cpu")


def test_training_takes_the_steps_that_it_takes_on_the_cpu(on_cards, trained_on_the_cpu, tmp_path):
    with on_cards() as model:
        np.testing.assert_allclose(train(model, tmp_path / "cards"), trained_on_the_cpu, rtol=0.01)


def test_a_planted_mix_up_of_devices_fails(monkeypatch):
    def mask_left_on_the_first_card(edits, masks, hidden):
        return hidden + editing.change(edits[0], hidden) * masks[edits[0].position][..., None]

    with pretending():
        model = Model(spread(tiny.module(), 2), tiny.tokenizer())
        assert choose_shortcut(model.network, 100) == SHORTCUTS[0]
        monkeypatch.setattr(editing, "_edited", mask_left_on_the_first_card)
        with pytest.raises(RuntimeError, match="same device"):
            every_call(model)


def test_a_planted_mix_up_in_a_fast_path_shows_as_a_fall_back(monkeypatch):
    bias = SharedPrefixSession._causal_bias
    monkeypatch.setattr(SharedPrefixSession, "_causal_bias", lambda *arguments: bias(*arguments).to("cuda:0"))
    with pretending():
        model = Model(spread(tiny.module(), 2), tiny.tokenizer())
        model.capture(PROMPTS)
    assert "same device" in model.engine.describe()["fallbacks"][0]
