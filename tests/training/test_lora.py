import numpy as np
import pytest
import tiny
import torch

import foreknow
from foreknow import Model
from foreknow.activations import capture
from foreknow.config import TrainingConfig
from foreknow.training import reinforce, supervised
from foreknow.training.examples import from_chat, logprobs_by_example
from foreknow.training.lora import adapted
from foreknow.training.packing import FrozenResiduals, PackedModel

pytest.importorskip("peft")
SETTINGS = TrainingConfig(learning_rate=0.02, batch=2, epochs=4)
CHATS = [[("user", f"Say {n}"), ("assistant", "A"), ("user", "Again" * n), ("assistant", "Bee")] for n in range(4)]


def train(model, checkpoint, name="base", seed=0, folder=None):
    with adapted(model, name, SETTINGS, seed) as adapter:
        groups = [from_chat(model, chat) for chat in CHATS]
        losses = supervised.fine_tune(adapter, groups, SETTINGS, seed, checkpoint, "test")
        if folder:
            adapter.publish(folder)
        return losses, capture(adapter.model, ["Say 9"])


def loss_of_transformers(model, example):
    labels = [token if n in example.targets else -100 for n, token in enumerate(example.tokens)]
    return model.module(torch.tensor([example.tokens]), labels=torch.tensor([labels])).loss


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_the_loss_is_that_of_transformers_on_the_assistant_turns_alone(architecture):
    model = tiny.model(architecture)
    examples = [example for chat in CHATS for example in from_chat(model, chat)]
    assert "".join(model.chat.decode([e.tokens[n] for n in e.targets]) for e in examples[:2]) == "Bee</s>A</s>"
    for example, own in zip(examples, logprobs_by_example(PackedModel(model), examples, 3), strict=True):
        assert -own.mean() == pytest.approx(loss_of_transformers(model, example).item(), abs=1e-4)


def test_training_is_seeded_resumes_exactly_and_leaves_the_model_as_it_was(tmp_path, monkeypatch):
    model = tiny.model()
    before = model.fingerprint
    losses, after = train(model, tmp_path / "a")
    assert losses[-1] < losses[0] - 1 and losses != train(model, tmp_path / "b", seed=1)[0]
    real, steps = supervised._accumulate, []

    def stopped(*arguments):
        steps.append(1)
        if len(steps) == 6:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(supervised, "_accumulate", stopped)
    monkeypatch.setattr(supervised, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        train(model, tmp_path / "c")
    resumed = train(model, tmp_path / "c")
    assert resumed[0] == losses and (resumed[1] == after).all() and len(steps) == len(losses) + 1
    assert model.fingerprint == before and all(weight.requires_grad for weight in model.module.parameters())


def test_other_commands_take_an_adapter_and_one_can_be_trained_on_another(cli, tmp_path, tiny_folder):
    first, second = tmp_path / "first", tmp_path / "second"
    expected = train(Model(tiny_folder), tmp_path / "a", tiny_folder, folder=first)[1]
    np.testing.assert_allclose(capture(Model(first), ["Say 9"]), expected, atol=1e-4)
    merged = Model(Model(first).module.merge_and_unload(), tiny.tokenizer())
    expected = train(merged, tmp_path / "b", str(first), folder=second)[1]
    np.testing.assert_allclose(capture(Model(second), ["Say 9"]), expected, atol=1e-4)
    items = [foreknow.Item(str(n), f"Riddle {n}" + "?" * (n % 2) * 5, "x") for n in range(30)]
    brief = {name: {"examples": [], "instruction": ""} for name in ("short", "confidence", "contract")}
    run = foreknow.run(
        out=tmp_path / "run", model=first, task=items, prompts=brief, grader=lambda item, _: "?" in item.question
    )
    assert run.results()["steering"]["doses"] and foreknow.predict(run, ["Why?"]).shape == (1,)
    assert "are not those" in cli("steer", run.path, "--model", tiny_folder)[2]
    (first / "adapter_model.safetensors").write_bytes(b"cut")
    assert "Cannot load the adapter" in cli("steer", run.path)[2]


def test_a_rank_one_adapter_at_its_mean_gain_adds_one_vector(tmp_path):
    model, texts = tiny.model(), ["One thing", "Quite another"]
    before, examples = capture(model, texts, [1]), from_chat(model, CHATS[0])
    with adapted(model, "base", SETTINGS, 0, rank_one=True) as adapter:
        supervised.fine_tune(adapter, [examples], SETTINGS, 0, tmp_path / "a", "test")
        varying = capture(adapter.model, texts, [1]) - before
        with adapter.constant_gain(examples):
            constant = capture(adapter.model, texts, [1]) - before
    assert np.linalg.matrix_rank(np.vstack([varying[:, 0], constant[:, 0]]), tol=1e-3) == 1
    assert np.allclose(constant[0], constant[1], atol=1e-4) and not np.allclose(varying[0], varying[1], atol=1e-4)


def test_advantages_charge_each_token_for_the_drift_from_it_on():
    found = reinforce.advantages([1.0, 0.5], [np.array([0.2, 0.4]), np.array([-0.2])], kl=0.5)
    returns = np.array([0.7, 0.8, 0.6])
    np.testing.assert_allclose(np.concatenate(found), (returns - 0.7) / returns.std(), atol=1e-9)


@pytest.mark.parametrize("rank_one", [False, True])
def test_packed_training_on_kept_residuals_takes_the_steps_of_the_plain_loss(tmp_path, rank_one):
    model, settings = tiny.model(), TrainingConfig(learning_rate=0.02, batch=8, epochs=3, first_layer=0.7)
    examples = [example for chat in CHATS for example in from_chat(model, chat)]
    with adapted(model, "base", settings, 0, rank_one) as adapter:
        frozen = FrozenResiduals(adapter.first_block)
        losses = supervised.fine_tune(adapter, [examples], settings, 0, tmp_path / "a", "test", frozen)
    assert all(frozen.holds(example.read) for example in examples) and not model.network.fallbacks

    with adapted(model, "base", settings, 0, rank_one) as adapter:
        for found in losses:
            summed = sum(loss_of_transformers(adapter.model, own) * len(own.targets) for own in examples)
            loss = summed / sum(len(own.targets) for own in examples)
            assert found == pytest.approx(loss.item(), abs=1e-4)
            loss.backward()
            adapter.step(settings.learning_rate)
    assert len(losses) == 3 and losses[-1] < losses[0] - 0.01
