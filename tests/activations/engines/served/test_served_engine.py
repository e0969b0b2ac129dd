import threading

import numpy as np
import pytest
import tiny
import torch
from mock_server import serving
from same_answers import PROMPTS, assert_greedy_as_torch, assert_same_replies, assert_samples_as_torch

from foreknow import Direction, ForeknowError, Intervention, Model
from foreknow.activations.requests import Decoding

pytest.importorskip("openai")


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.fixture(scope="module")
def local():
    return tiny.model()


@pytest.mark.parametrize("kind", ["vllm", "llamacpp"])
def test_answers_are_those_of_torch_whatever_the_server_takes_for_an_end(local, kind):
    first, second = (reply.tokens for reply in local.generate(PROMPTS[:2], 8))
    module = tiny.module(eos_token_id=[1, first[2]])
    ending = Model(module, tiny.tokenizer())
    with serving(kind=kind) as mock:
        assert_greedy_as_torch(Model(local.engine, server=mock.url), local)
        mock.end_tokens = {second[1]}
        replies = Model(module, tiny.tokenizer(), server=mock.url).generate(PROMPTS, 8)
    assert_same_replies(replies, ending.generate(PROMPTS, 8))
    assert replies[0].stop == "end" and replies[0].tokens == first[:3] and len(replies[1].tokens) > 2


def test_samples_are_seeded_and_asked_for_together(local):
    with serving() as mock:
        served = Model(local.engine, server=mock.url)
        assert_samples_as_torch(served, local, count=80)
        all_arrived = threading.Barrier(32, timeout=60)

        def wait_for_the_others(body, response):
            all_arrived.wait()

        mock.tamper = wait_for_the_others
        assert len(served.generate(PROMPTS[:1] * 32, 1)) == 32 and not all_arrived.broken


def test_a_stop_does_not_end_a_thought():
    tokenizer = tiny.tokenizer()
    tokenizer.chat_template += "{% if add_generation_prompt and enable_thinking %}<think>\n{% endif %}"
    local = Model(tiny.module(), tokenizer)
    options = {"thinking": True, "stop": list("abcdefghijklmnopqrstuvwxyz")}
    with serving() as mock:
        replies = Model(local.engine, server=mock.url).generate(PROMPTS[2:], 40, **options)
    assert_same_replies(replies, local.generate(PROMPTS[2:], 40, **options))
    assert set(replies[0].thought) & set(options["stop"]) and replies[0].cut_off and not replies[0].text


def test_conversations_are_served_and_read(local):
    def talk(model):
        turns, replies = [("user", "Hello")], []
        with model.conversations() as conversations:
            for _ in range(2):
                replies.append(conversations.reply({"one": turns}, Decoding(4), capture=True)["one"])
                turns += [("assistant", "Yes"), ("user", "Go on")]
        return replies

    with serving() as mock:
        served = Model(local.engine, server=mock.url)
        mock.bodies.clear()
        assert_same_replies(talk(served), talk(local))
    assert len(mock.bodies) == 2


def test_torch_writes_under_an_intervention_a_hook_or_changed_weights():
    local = tiny.model()
    push = [Intervention(Direction.from_array(np.arange(32.0) - 9, 1), 3, positions="all")]
    with serving() as mock:
        served = Model(local.engine, server=mock.url)
        unchanged = served.generate(PROMPTS, 4)[0].tokens
        mock.bodies.clear()

        def assert_changed_as_torch(**options):
            replies = served.generate(PROMPTS, 4, **options)
            assert_same_replies(replies, local.generate(PROMPTS, 4, **options))
            assert replies[0].tokens != unchanged and not mock.bodies

        assert_changed_as_torch(interventions=push)
        with local.module.model.norm.register_forward_hook(lambda _, inputs, output: -output):
            assert_changed_as_torch()
        assert served.engine.identity().writer
        local.module.model.norm.weight.data *= -1
        assert_changed_as_torch()
    assert served.engine.identity().writer is None and "torch writes" in served.engine.describe()["fallbacks"][0]


def without(field):
    def tamper(body, response):
        response["choices"][0][field] = None

    return tamper


def respelled(body, response):
    response["choices"][0]["text"] = response["choices"][0]["text"].swapcase()


def unknown_token(body, response):
    response["choices"][0]["token_ids"][0] = 262


def unscored(body, response):
    del response["completion_probabilities"]


@pytest.mark.parametrize(
    ("kind", "tamper", "message"),
    [
        ("vllm", without("logprobs"), "did not give the numbers and the log-probabilities"),
        ("vllm", without("token_ids"), "did not give the numbers and the log-probabilities"),
        ("vllm", without("finish_reason"), "ended with the reason None"),
        ("vllm", respelled, "tokenizer spells the same tokens differently"),
        ("vllm", unknown_token, "a token that the local model does not have"),
        ("vllm", lambda *_: (200, {"error": {"message": "Engine dead"}}), "Engine dead"),
        ("llamacpp", unscored, "gives no log-probabilities"),
        ("llamacpp", lambda _, response: response.update(truncated=True), "did not fit its context"),
        ("llamacpp", lambda _, response: response.update(tokens=[]), "wrote no tokens"),
    ],
)
def test_a_server_that_cannot_be_trusted_is_refused(local, kind, tamper, message):
    with serving(kind=kind) as mock, pytest.raises(ForeknowError, match=message):
        mock.tamper = tamper
        Model(local.engine, server=mock.url)


def test_rounding_is_admitted_and_another_model_is_not_even_if_it_comes_later(local):
    with serving(tiny.module().to(torch.bfloat16)) as mock:
        served = Model(local.engine, server=mock.url)
        assert 1e-3 < served.engine.gap < 0.1
        mock.module = tiny.module(seed=1)
        for use in (lambda: served.generate(PROMPTS, 2), lambda: Model(local.engine, server=mock.url)):
            with pytest.raises(ForeknowError, match="log-probabilities differ"):
                use()


def test_a_base_model_is_not_taken_for_an_adapter_that_moves_it_less_than_the_tolerance():
    peft = pytest.importorskip("peft")

    def adapted(size):
        config = peft.LoraConfig(r=1, target_modules=["v_proj"], init_lora_weights=False)
        module = peft.get_peft_model(tiny.module(), config).eval()
        for name, weight in module.named_parameters():
            weight.data *= size if "lora_B" in name else 1
        return module

    slight = Model(adapted(0.001), tiny.tokenizer())
    with serving() as mock:
        with pytest.raises(ForeknowError, match="without the adapter"):
            Model(slight.engine, server=mock.url)
        mock.module = adapted(0.001)
        assert Model(slight.engine, server=mock.url).engine.identity().key == slight.engine.identity().key
        assert Model(tiny.model().engine, server=mock.url).engine.gap < 0.1
        mock.module = adapted(1)
        with pytest.raises(ForeknowError, match="log-probabilities differ"):
            Model(tiny.model().engine, server=mock.url)


def test_one_of_several_served_models_must_be_named(local):
    with serving() as mock:
        mock.names = ["base", "adapter"]
        with pytest.raises(ForeknowError, match=r"only base, adapter\. Set server\.model"):
            Model(local.engine, server=mock.url)
        Model(local.engine, server={"url": mock.url, "model": "adapter"})
        assert {body["model"] for body in mock.bodies} == {"adapter"}
        with pytest.raises(ForeknowError, match="ends in /v1"):
            Model(local.engine, server=mock.url.removesuffix("/v1"))
