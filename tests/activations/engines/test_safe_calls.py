"""Threads, overflow and inference mode."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tiny
import torch

from foreknow import Direction, ForeknowError, Intervention, Model

PROMPTS = ["The same start, then one thing", "The same start, then another"]


@pytest.mark.parametrize("models", [1, 2])
def test_threads_take_turns_and_leave_the_module_as_it_was(models):
    module, tokenizer = tiny.module().train(), tiny.tokenizer()
    wrappers = [Model(module, tokenizer) for _ in range(models)]
    steer = [Intervention(Direction.from_array(np.ones(32), 1), 3.0)]
    calls = [
        lambda model: model.score(PROMPTS, ["Y", "No"]),
        lambda model: model.score(PROMPTS, ["Y", "No"], interventions=steer),
        lambda model: model.sensitivity(PROMPTS, ["Y", "N"]),
        lambda model: model.capture(PROMPTS, [0]),
        lambda model: len(model.engine.identity().hooks),
    ]
    expected = [call(Model(module, tokenizer)) for call in calls]
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda n: calls[n % 5](wrappers[n % models]), range(20)))
    for number, values in enumerate(found):
        np.testing.assert_allclose(values, expected[number % 5], atol=1e-5)
    assert module.config._attn_implementation == "sdpa" and all(weight.requires_grad for weight in module.parameters())
    assert all(part.training and not part._forward_hooks and "forward" not in vars(part) for part in module.modules())


@pytest.mark.parametrize("engine", ["tuned", "plain"])
def test_an_overflow_after_the_first_token_gets_the_first_tokens_error(engine):
    model = Model(tiny.module().half(), tiny.tokenizer(), engine=engine)
    first = model.generate(["hello"], 1)[0].tokens[0]
    assert first not in model.encode("hello").tokens
    embeddings = model.module.get_input_embeddings().weight.data
    embeddings[[first, model.tokenizer.convert_tokens_to_ids("Z")]] = torch.inf
    for call in (lambda: model.generate(["hello"], 3), lambda: model.score(["hello"], ["Zz"])):
        with pytest.raises(ForeknowError, match="NaN or infinite"):
            call()


def test_sensitivity_works_in_inference_mode_with_a_shared_prefix(tiny_folder):
    expected = Model(tiny_folder).sensitivity(PROMPTS, ["Y", "N"])
    with torch.inference_mode():
        model = Model(tiny_folder)
        with model.engine.working():
            model.score(PROMPTS, ["Y"])
            np.testing.assert_allclose(model.sensitivity(PROMPTS, ["Y", "N"]), expected, atol=1e-5)
        with pytest.raises(ForeknowError, match="Load them outside"):
            tiny.model().sensitivity(PROMPTS, ["Y", "N"])
