"""Rows for each token, chats that end with a reply, and the position `reply`, against hooks written by hand."""

from contextlib import contextmanager

import numpy as np
import pytest
import tiny
import torch

import foreknow
from foreknow import Direction, ForeknowError, Intervention, LogOdds, Model

ASKED = [[{"role": "user", "content": text}] for text in ("Why?", "How is it so?", "Who?")]
REPLIES = ["As é is.", "No", "So </s>"]
ANSWERED = [[*chat, {"role": "assistant", "content": text}] for chat, text in zip(ASKED, REPLIES, strict=True)]
DIRECTION = Direction.from_array(np.random.default_rng(0).normal(size=32), 1)


@pytest.fixture(scope="module", params=["tuned", "plain"])
def model(request):
    return Model(tiny.module(), tiny.tokenizer(), engine=request.param)


def tokens_by_hand(model, row):
    prompt = model.tokenizer.apply_chat_template(ASKED[row], add_generation_prompt=True, return_dict=False)
    return prompt, model.tokenizer.encode(REPLIES[row], add_special_tokens=False, split_special_tokens=True)


def by_hand(model, tokens, pushed_from=None):
    """Return the log-probabilities and what leaves block 1, with the direction added from some token on."""
    seen = []

    def hook(_module, _inputs, hidden):
        hidden = hidden.detach().clone()
        if pushed_from is not None:
            hidden[:, pushed_from:] += torch.tensor(DIRECTION.offset(2))
        seen.append(hidden.requires_grad_())
        return hidden

    with model.module.model.layers[1].register_forward_hook(hook):
        return model.module(torch.tensor([tokens])).logits[0].log_softmax(-1), seen[0]


def test_capture_gives_a_row_for_each_token_of_a_chat_that_ends_with_a_reply(model):
    pushed = [Intervention(DIRECTION, [2, 0, 2], positions="reply")]
    every = model.capture(ANSWERED, [2, 1], per_token=True, interventions=pushed)
    replies = model.capture(ANSWERED, [1], per_token=True, positions="reply")
    means = model.capture(ANSWERED, [1], positions="reply")
    for row in range(3):
        prompt, reply = tokens_by_hand(model, row)
        steered = by_hand(model, prompt + reply, None if row == 1 else len(prompt))[1][0].detach().numpy()
        unsteered = by_hand(model, prompt + reply)[1][0, len(prompt) :].detach().numpy()
        assert every[row].layers == (2, 1)
        np.testing.assert_allclose(every[row][:, 1], steered, atol=1e-4)
        np.testing.assert_allclose(replies[row][:, 0], unsteered, atol=1e-4)
        np.testing.assert_allclose(means[row, 0], unsteered.mean(0), atol=1e-4)
        texts = model.token_texts(ANSWERED[row], "reply")
        assert ("".join(texts), len(texts)) == (REPLIES[row], len(reply))
    assert "".join(model.token_texts(ANSWERED[1], "question")) == "How is it so?"


def test_sensitivity_gives_each_tokens_own_gradient(model):
    found = model.sensitivity(ANSWERED, ["a", "b"], layers=[1], per_token=True)
    alone = model.sensitivity(ANSWERED, LogOdds("a"), layers=[1], per_token=True, positions="reply")
    a, b = model.tokenizer.convert_tokens_to_ids(["a", "b"])
    for row in range(3):
        prompt, reply = tokens_by_hand(model, row)
        logprobs, hidden = by_hand(model, prompt + reply)
        (expected,) = torch.autograd.grad(logprobs[-1, a] - logprobs[-1, b], hidden, retain_graph=True)
        np.testing.assert_allclose(found[row][:, 0], expected[0], atol=1e-4)
        (expected,) = torch.autograd.grad(logprobs[-1, a].exp().logit(), hidden)
        np.testing.assert_allclose(alone[row][:, 0], expected[0, len(prompt) :], atol=1e-4)


def test_an_intervention_can_reach_generated_and_scored_tokens_alone(model):
    pushed = [Intervention(DIRECTION, 2, positions="reply")]
    replies, scores = model.generate(ASKED, 4, interventions=pushed), model.score(ASKED, ["abc"], interventions=pushed)
    option = model.tokenizer.convert_tokens_to_ids(list("abc"))
    for row, reply in enumerate(replies):
        prompt, _ = tokens_by_hand(model, row)
        logprobs = by_hand(model, prompt + reply.tokens[:-1], len(prompt))[0][len(prompt) - 1 :].detach()
        assert reply.tokens == logprobs.argmax(-1).tolist()
        assert reply.logprobs == pytest.approx(logprobs.amax(-1).tolist(), abs=1e-4)
        logprobs = by_hand(model, prompt + option[:-1], len(prompt))[0][-3:].detach()
        assert scores[row, 0] == pytest.approx(float(logprobs[range(3), option].sum()), abs=1e-4)
    assert [reply.tokens for reply in replies] != [reply.tokens for reply in model.generate(ASKED, 4)]


def test_the_position_reply_is_refused_where_it_would_do_nothing(model):
    for call in (
        lambda: model.capture(ASKED, positions="reply"),
        lambda: model.capture(ASKED, interventions=[Intervention(DIRECTION, 2, positions="reply")]),
        lambda: model.sensitivity(ASKED, ["a", "b"], positions="reply"),
        lambda: foreknow.dose_response(model, ASKED, DIRECTION, readout=LogOdds("Yes", "No"), positions="reply"),
    ):
        with pytest.raises(ForeknowError, match="has no tokens here"):
            call()


@contextmanager
def counting_passes(model):
    passes, backend = [], model.network.backend
    forward = backend.forward
    backend.forward = lambda *arguments, **named: passes.append(1) or forward(*arguments, **named)
    yield passes
    del backend.forward


def test_rows_for_each_token_are_stored_and_read_back(tmp_path):
    model, found = tiny.model(), []

    def calls(model):
        rows = model.capture(ANSWERED, [2, 0], positions="from_question", per_token=True)
        return rows + model.sensitivity(ANSWERED, ["a", "b"], positions="reply", per_token=True)

    class Stores(foreknow.Experiment):
        class Result(foreknow.Result):
            passes: int

        def measure(self, study):
            stored = study.model.named("rows", ["x", "y", "z"])
            with counting_passes(model) as passes:
                found.append(calls(stored))
            return self.Result(passes=len(passes))

    task = [foreknow.Item("1", "Why?")]
    passes = [foreknow.run(Stores, out=tmp_path, model=model, task=task).results()["stores"]["passes"] for _ in "12"]
    assert passes[0] > 0 == passes[1]
    for first, again, live in zip(*found, calls(model), strict=True):
        assert again.layers == live.layers
        np.testing.assert_array_equal(first, again)
        np.testing.assert_allclose(again, live, atol=1e-4)
    assert any(row["item_id"] == "y" and "How is it so?" in str(row) for row in foreknow.Run(tmp_path).prompts("rows"))
