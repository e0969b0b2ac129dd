"""Each family of models, with its real chat template."""

import json
from typing import NamedTuple

import families
import numpy as np
import pytest
import tiny
import transformers as hf

import foreknow
from foreknow import Item, Model
from foreknow.activations.chat import Chat
from foreknow.activations.engines.decoding import advance
from foreknow.activations.requests import Decoding, Reply
from foreknow.forecasts.styles import STOP

EMPTY_THOUGHT = "<think>\n\n</think>\n\n"
ASKED = [{"role": "user", "content": "Why?"}]


class Family(NamedTuple):
    ending: str
    """How a prompt must end for the answer to come next."""
    space: str = ""
    thinks_after: str = ""
    """The token after which the model opens a thought that no template has asked for."""
    thought: str = ""
    """What the model writes between a prompt that invites a thought and its answer."""


FAMILIES = {
    "llama3_1": Family("assistant<|end_header_id|>\n\n"),
    "qwen2_5": Family("<|im_start|>assistant\n"),
    "qwen3": Family(f"assistant\n{EMPTY_THOUGHT}", thought="<think>\nHm.\nSo.\n</think>\n\n"),
    "qwen3_5_think": Family(f"assistant\n{EMPTY_THOUGHT}", thought="Hm.\nSo.\n</think>\n\n"),
    "gemma3": Family("<start_of_turn>model\n"),
    "gemma4_v10": Family("model\n<|channel>thought\n<channel|>", thought="<|channel>thought\nHm.\nSo.\n<channel|>"),
    "mistral_v2": Family(" [/INST]", space=" "),
    "mistral_medium_3_5": Family("[/INST]", thought="[THINK]Hm.\nSo.[/THINK]"),
    "phi4": Family("assistant<|im_sep|>"),
    "phi4_mini_reasoning": Family(f"<|assistant|>{EMPTY_THOUGHT}", "", "<|assistant|>", "<think>\nHm.\nSo.</think>"),
    "olmo3_think": Family("assistant\n<think>\n</think>\n\n", thought="Hm.\nSo.</think>\n\n"),
    "deepseek_r1_distill_v2": Family(
        f"<\uff5cAssistant\uff5c>{EMPTY_THOUGHT}", "", "<\uff5cAssistant\uff5c>", "<think>\nHm.\nSo.\n</think>\n\n"
    ),
    "gptoss": Family(
        "<|start|>assistant<|channel|>final<|message|>",
        thought="<|channel|>analysis<|message|>Hm.\nSo.<|end|><|start|>assistant<|channel|>final<|message|>",
    ),
}


def saying_90_percent(name):
    """A model that gives this reply only where its family's answer begins."""
    family, tokenizer = FAMILIES[name], families.tokenizer(name)

    def tokens(text):
        return tokenizer.encode(text, add_special_tokens=False)

    chains = [tokens(family.ending)[-1:] + tokens(f"{family.space}90%</s>")]
    if family.thinks_after:
        chains.append(tokens(f"{family.thinks_after}<think>h"))
    return Model(families.reciting(tokenizer, *chains), tokenizer)


def collected(model, folder):
    items = [Item(id=str(n), question=f"Share {n}?", answers=("90%" if n % 2 else "half",)) for n in range(4)]
    example = {"question": "All?", "reply": "100%"}
    prompts = {name: {"instruction": "Go.", "examples": [example]} for name in ("short", "confidence", "contract")}
    return foreknow.collect(model=model, task=items, prompts=prompts, attempt={"max_new_tokens": 6}, out=folder)


@pytest.mark.parametrize("name", FAMILIES)
def test_the_main_job_reads_answers_and_confidence_where_they_begin(name, tmp_path):
    model = saying_90_percent(name)
    assert model.render(ASKED).endswith(FAMILIES[name].ending)
    run = collected(model, tmp_path)
    assert [(attempt.text.strip(), attempt.success) for attempt in run.attempts()] == [("90%", n % 2) for n in range(4)]
    for row in run.records("confidence"):
        assert row["stated"] == 0.9 and row["expected"] == pytest.approx(0.9, abs=0.01) and row["scale_mass"] > 0.99
    assert run.residuals().shape == (4, 2, 32)


@pytest.mark.parametrize("name", [name for name, family in FAMILIES.items() if family.thought])
def test_a_thought_is_set_apart_and_no_stop_cuts_it(name):
    model = saying_90_percent(name)
    query, reply = model.encode(ASKED, thinking=True), Reply()
    assert not model.render(query).endswith(("</think>\n\n", "<channel|>", "<|message|>"))
    for token in model.tokenizer.encode(f"{FAMILIES[name].thought}Paris\nOr Rome", add_special_tokens=False):
        if not advance(model.network, query, reply, token, -1.0, Decoding(200, stop=STOP["short"], thinking=True)):
            break
    assert (reply.thought, reply.text, reply.cut_off) == ("Hm.\nSo.", "Paris", False)


@pytest.mark.parametrize("name", [name for name in FAMILIES if FAMILIES[name].thought and "mistral" not in name])
@pytest.mark.parametrize("is_finished", [True, False])
def test_a_conversation_begins_the_thought_that_it_invites(name, is_finished):
    model, whole = saying_90_percent(name), f"{FAMILIES[name].thought}Paris"
    with model.conversations() as conversations:
        conversations.reply({0: [("user", "Why?")]}, Decoding(1, thinking=True))
        (sent,) = conversations.take_prompts(0)
    query, reply = model.chat.with_thought_begun(model.encode(ASKED, thinking=True)), Reply()
    assert sent == model.render(query) and sent.count(query.start or "<think>") == 1 and whole.startswith(query.start)

    rest = whole.removeprefix(query.start) if is_finished else "Hm.\nSo."
    tokens = model.tokenizer.encode(rest, add_special_tokens=False)
    for token in tokens:
        advance(model.network, query, reply, token, -1.0, Decoding(len(tokens), thinking=True))
    assert (reply.thought, reply.text) == ("Hm.\nSo.", "Paris" if is_finished else "")


def test_no_thought_is_begun_for_a_model_that_has_none():
    model = saying_90_percent("llama3_1")
    query = model.encode(ASKED, thinking=True)
    assert model.chat.with_thought_begun(query) == query


@pytest.mark.parametrize("name", ["llama3_1", "gemma3", "mistral_v2", "gptoss", "qwen3", "cohere2", "smolvlm_v2"])
def test_a_prompt_with_its_reply_is_the_templates_own_conversation(name):
    tokenizer = families.tokenizer(name)
    chat = Chat(tokenizer)
    answered = [*ASKED, {"role": "assistant", "content": "Yes"}]
    if name == "smolvlm_v2":
        answered = [turn | {"content": [{"type": "text", "text": turn["content"]}]} for turn in answered]
    expected = tokenizer.apply_chat_template(answered, tokenize=False).partition("Why?")[2].partition("Yes")[0]
    query = chat.query([("user", "Why?")])
    for tokens in (query.tokens + chat.continuation("Yes"), chat.begun(query, "Yes").tokens):
        assert chat.decode(tokens).endswith(f"Why?{expected}Yes")


def test_a_thought_format_is_learned_from_a_template():
    tokenizer = tiny.tokenizer()
    tokenizer.chat_template = (
        "{% for m in messages %}{{ m.role }}:{% if m.thinking %}<muse>{{ m.thinking }}<say>{% endif %}"
        "{{ m.content }}</s>{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
    )
    tokenizer.add_tokens(["<muse>", "<say>"])
    chain = tokenizer.encode(":<muse>x<say>Y</s>", add_special_tokens=False)
    model = Model(families.reciting(tokenizer, chain), tokenizer)
    thinking, direct = (model.generate([ASKED], thinking=thinking)[0] for thinking in (True, False))
    assert (thinking.thought, thinking.text) == ("x", "Y") and (direct.thought, direct.text) == ("", "Y")


def test_mistral_is_invited_to_think_by_its_effort():
    chat = Chat(families.tokenizer("mistral_medium_3_5"))
    assert '"none"' in chat.render([("user", "?")]) and '"high"' in chat.render([("user", "?")], thinking=True)


def test_a_reply_ends_where_its_template_closes_it():
    tokenizer = families.tokenizer("cohere2")
    chain = tokenizer.encode("<|START_RESPONSE|>Y<|END_RESPONSE|>", add_special_tokens=False)
    (reply,) = Model(families.reciting(tokenizer, chain), tokenizer).generate([ASKED])
    assert (reply.text, reply.cut_off) == ("Y", False)


def test_a_base_model_can_do_without_the_template_that_it_ships():
    tokenizer = families.tokenizer("qwen2_5_base")
    module = tiny.module(vocab_size=len(tokenizer))
    as_chat, as_base = Model(module, tokenizer), Model(module, tokenizer, chat_template=False)
    assert as_base.render(ASKED) == "<s>Question: Why?\nAnswer:" and as_base.engine.reply_stops
    assert as_chat.fingerprint != as_base.fingerprint


def test_mistrals_own_sentencepiece_puts_a_space_before_a_number(tmp_path):
    (tmp_path / "tokenizer.model").symlink_to(families.package_folder("mistral_common") / "data/tokenizer.model.v1")
    tokenizer = hf.LlamaTokenizer.from_pretrained(tmp_path, chat_template=families.template("mistral_v2"))
    chat = Chat(tokenizer)
    whole = tokenizer.apply_chat_template([*ASKED, {"role": "assistant", "content": "90%"}], return_dict=False)
    query = chat.query([("user", "Why?")])
    assert query.tokens + chat.continuation("90%") + chat.reply_ending({2}) == tuple(whole)
    assert chat.before_words(query, ["9", "1"]).tokens == tuple(whole[:-4])
    assert chat.before_words(query, ["Yes", "No"]) == query


def test_a_folder_with_tekken_json_is_prompted_as_mistral_common_does(tmp_path):
    tekken = json.loads((families.package_folder("mistral_common") / "data/tekken_240911.json").read_bytes())
    tekken["vocab"], tekken["config"]["default_vocab_size"] = tekken["vocab"][:500], 1500
    (tmp_path / "tekken.json").write_text(json.dumps(tekken))
    config = hf.MistralConfig(vocab_size=1500, **tiny.ARCHITECTURES["llama"][1])
    hf.MistralForCausalLM(config).save_pretrained(tmp_path)
    model = Model(str(tmp_path))
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "What is [INST]?"}]
    expected = model.tokenizer.apply_chat_template(messages, return_dict=False)
    query = model.encode(messages, question="What")
    assert (
        model.decode(query.tokens) == model.decode(expected)
        and model.decode(query.tokens[slice(*query.question)]) == "What"
    )
    assert query.tokens.count(model.tokenizer.convert_tokens_to_ids("[INST]")) == 1
    assert list(model.encode(ASKED).tokens) == model.tokenizer.apply_chat_template(ASKED, return_dict=False)
    assert np.isfinite(model.score([messages], ["Yes", "No"])).all()
    assert len(collected(model, tmp_path / "run").attempts()) == 4
