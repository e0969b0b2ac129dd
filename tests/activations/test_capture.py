import numpy as np
import pytest
import tiny
import torch

from foreknow import ForeknowError
from foreknow.activations import capture


def test_capture_stops_at_the_last_layer_needed_and_takes_identical_prompts():
    model = tiny.model()
    prompts = ["same start, one", "same start, one", "same start, one more"]
    everything = capture(model, prompts)
    calls = []
    model.module.model.layers[2].register_forward_hook(lambda _m, _i, output: calls.append(len(output)))
    np.testing.assert_allclose(capture(model, ["a", "bc"], [1, 0]), capture(model, ["a", "bc"], [0, 1])[:, ::-1])
    calls.clear()
    np.testing.assert_allclose(capture(model, prompts, [1]), everything[:, 1:2], atol=1e-4)
    assert calls == [1]  # The shared prefix alone goes all the way.
    with pytest.raises(ForeknowError, match="layers 0 to 2"):
        capture(model, prompts, [3])


def test_the_users_model_is_left_as_it_was_found():
    model = tiny.model("gpt2")
    model.module.train()
    first, second = capture(model, ["dropout is off", "b"]), capture(model, ["dropout is off", "b"])
    np.testing.assert_array_equal(first, second)
    assert model.module.config._attn_implementation == "sdpa"
    assert all(m.training and not m._forward_hooks and "forward" not in vars(m) for m in model.module.modules())


def test_changed_weights_never_meet_a_stale_prefix():
    model = tiny.model()
    prompts = ["one shared start, a", "one shared start, b"]
    capture(model, prompts)
    model.module.load_state_dict(tiny.module(seed=1).state_dict())
    np.testing.assert_array_equal(capture(model, prompts), capture(tiny.model(seed=1), prompts))


def test_overflow_is_an_error_not_a_number():
    model = tiny.model()
    model.module.model.layers[1].mlp.down_proj.weight.data[0, 0] = torch.inf
    with pytest.raises(ForeknowError, match="NaN or infinite"):
        capture(model, ["a", "b"])
