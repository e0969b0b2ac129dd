"""Rope scaling, against plain transformers."""

import numpy as np
import pytest
import tiny
import torch

from foreknow import ForeknowError, Model

LONGROPE = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 4, "long_factor": [4.0, 5.0, 6.0, 8.0]}


def phi3(seed):
    return tiny.model(
        "phi3", seed, max_position_embeddings=128, original_max_position_embeddings=12, rope_parameters=dict(LONGROPE)
    )


def scaled(kind, stated=32, **rope):
    rope = {"rope_type": kind, "rope_theta": 1e4, "factor": 4.0} | rope
    return tiny.model("qwen2", max_position_embeddings=stated, rope_parameters=rope)


@torch.no_grad()
def logprob_of_x(model, text):
    logits = model.module(torch.tensor([model.encode(text).tokens])).logits[0, -1]
    return float(logits.log_softmax(-1)[model.tokenizer.convert_tokens_to_ids("x")])


@pytest.mark.parametrize("seed", [0, 1])
def test_a_reply_that_crosses_the_longrope_limit_is_that_of_transformers(seed):
    model, prompts = phi3(seed), ["The tide", "Eleven long", "Already past the limit"]
    for prompt, reply in zip(prompts, model.generate(prompts, 10), strict=True):
        tokens = torch.tensor([model.encode(prompt).tokens])
        # With its cache, transformers 5.17 forgets the whole prompt at the limit.
        expected = model.module.generate(tokens, max_new_tokens=10, do_sample=False, use_cache=False)
        assert reply.tokens == expected[0, tokens.shape[1] :].tolist()


@pytest.mark.parametrize("kind", ["yarn", "linear", "dynamic"])
def test_rope_scaling_lengthens_the_context_by_its_factor(kind):
    extra = {"original_max_position_embeddings": 32} if kind == "yarn" else {}
    model, prompts = scaled(kind, **extra), ["step " * 24, "hop " * 12, "go"]
    # A new model for each prompt, as dynamic rope remembers the longest that it has seen.
    expected = [logprob_of_x(scaled(kind, **extra), prompt + ".") for prompt in prompts]
    np.testing.assert_allclose(model.score([prompt + "." for prompt in prompts], ["x"])[:, 0], expected, atol=1e-3)
    with pytest.raises(ForeknowError, match="holds 128"):
        model.score(["step " * 30 + "."], ["x"])


def test_a_context_that_already_includes_the_factor_is_not_scaled_again():
    assert scaled("yarn", stated=128, original_max_position_embeddings=32).engine.context == 128


def test_long_prompts_leave_the_models_identity_as_it_was():
    for model in (phi3(0), scaled("dynamic")):
        before = model.engine.identity()
        model.score(["step " * 10 + "."], ["x"])
        assert Model(model.module, model.tokenizer).engine.identity() == before
