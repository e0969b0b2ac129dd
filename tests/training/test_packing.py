"""Packed training passes give what one plain pass for each sequence gives."""

import pytest
import tiny
import torch
from pretend_cards import pretending, spread

from foreknow import Model
from foreknow.activations.engines.backward import recomputing_blocks
from foreknow.config import TrainingConfig
from foreknow.training import packing
from foreknow.training.lora import adapted
from foreknow.training.packing import FrozenResiduals, PackedModel, Place, PrefixTree

START = tuple(range(10, 30))
SEQUENCES = [(*START, 40, 41, 42), (*START, 40, 43), (*START[:5], 50, 51), START, (60, 61, 62)]
PLACES = [Place(tokens, len(tokens)) for tokens in SEQUENCES] + [Place(SEQUENCES[0], 21), Place(START, 20)]


def one_at_a_time(module, places):
    rows = [module(input_ids=torch.tensor([place.tokens[: place.after]])).logits[0, -1] for place in places]
    return torch.stack(rows).log_softmax(-1)


def gradient(logprobs, module):
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    return torch.cat([own.flatten() for own in torch.autograd.grad(logprobs[:, 70:80].sum(), weights)])


def assert_as_plain(packed, module):
    ours, plain = packed.logprobs(PLACES), one_at_a_time(module, PLACES)
    assert torch.allclose(ours, plain, atol=1e-4)
    ours, plain = gradient(ours, module), gradient(plain, module)
    assert (ours - plain).norm() < 1e-4 * plain.norm()


def with_random_adapter(adapter):
    with torch.no_grad():
        for weight in adapter.model.module.parameters():
            if weight.requires_grad:
                weight.normal_(0, 0.1, generator=torch.Generator().manual_seed(0))
    return adapter.model


def test_a_tree_holds_each_shared_token_once():
    tree = PrefixTree([(1, 2, 3), (1, 2, 4), (1, 2), (2, 3)])
    assert (tree.tokens, tree.depths) == ([1, 2, 3, 4, 2, 3], [0, 1, 2, 2, 0, 1])
    assert list(tree.paths.values()) == [[0, 1, 2], [0, 1, 3], [0, 1], [4, 5]]


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "neox", "gptj", "gemma2", "bloom"])
def test_values_and_gradients_are_those_of_the_plain_path(architecture):
    """Gemma 2's window is shorter than these sequences, and BLOOM takes no positions, so those two fall back."""
    with adapted(tiny.model(architecture), "tiny", TrainingConfig(first_layer=0.4), seed=0) as adapter:
        model = with_random_adapter(adapter)
        packed = PackedModel(model, FrozenResiduals(n_blocks=1))
        assert packed.packs == (architecture != "bloom")
        assert_as_plain(packed, model.module)
        packed.prepare(SEQUENCES)
        assert_as_plain(packed, model.module)


def test_a_recurrent_model_is_not_packed():
    model = tiny.model("mamba")
    packed = PackedModel(model)
    assert not packed.packs
    assert torch.allclose(packed.logprobs(PLACES), one_at_a_time(model.module, PLACES), atol=1e-4)


def test_the_plain_engine_takes_no_shortcut():
    assert not PackedModel(Model(tiny.module(), tiny.tokenizer(), engine="plain")).packs


def test_prepared_sequences_skip_the_frozen_blocks_under_any_adapter(monkeypatch):
    monkeypatch.setattr(packing, "_PREPARED_TREE", 22)  # So that the sequences are cut into several trees.
    base, frozen = tiny.model(), FrozenResiduals(n_blocks=1)
    with adapted(base, "tiny", TrainingConfig(first_layer=0.4), seed=0) as adapter:
        PackedModel(adapter.model, frozen).prepare(SEQUENCES)
    with adapted(base, "tiny", TrainingConfig(first_layer=0.4), seed=1) as adapter:
        model = with_random_adapter(adapter)
        packed, frozen_calls, last_widths = PackedModel(model, frozen), [], []
        first, *_, last = model.network.blocks
        with (
            first.mlp.register_forward_hook(lambda *_: frozen_calls.append(1)),
            last.mlp.up_proj.register_forward_hook(lambda _, __, output: last_widths.append(output.shape[1])),
        ):
            packed.logprobs(PLACES)
        assert (frozen_calls, last_widths) == ([], [6])
        assert_as_plain(packed, model.module)


def test_the_frozen_residuals_stay_within_their_memory(monkeypatch):
    monkeypatch.setattr(packing, "_PREPARED_TREE", 22)
    monkeypatch.setattr(packing, "_MOST_FROZEN_BYTES", 1)
    frozen = FrozenResiduals(n_blocks=1)
    with adapted(tiny.model(), "tiny", TrainingConfig(first_layer=0.4), seed=0) as adapter:
        model = with_random_adapter(adapter)
        packed = PackedModel(model, frozen)
        packed.prepare(SEQUENCES)
        assert 0 < sum(map(frozen.holds, SEQUENCES)) < len(SEQUENCES)
        assert_as_plain(packed, model.module)


def test_a_step_whose_blocks_are_computed_twice_has_the_plain_gradient():
    with adapted(tiny.model(), "tiny", TrainingConfig(first_layer=0.4), seed=0) as adapter:
        model = with_random_adapter(adapter)
        packed = PackedModel(model, FrozenResiduals(n_blocks=1))
        packed.prepare(SEQUENCES)
        assert packed.count_tokens(SEQUENCES) == 20 + 4 + 2 + 3
        with recomputing_blocks(model.network):
            assert_as_plain(packed, model.module)


def test_a_model_on_two_cards_is_packed():
    with pretending():
        base = Model(spread(tiny.module(), cards=2), tiny.tokenizer())
        with adapted(base, "tiny", TrainingConfig(first_layer=0.4), seed=0) as adapter:
            packed = PackedModel(adapter.model, FrozenResiduals(n_blocks=1))
            packed.prepare(SEQUENCES)
            logprobs = packed.logprobs(PLACES).cpu()
    assert packed.packs
    assert torch.allclose(logprobs, one_at_a_time(tiny.module(), PLACES), atol=1e-4)
