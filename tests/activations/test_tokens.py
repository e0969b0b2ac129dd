"""Which tokens a word, an option, a question or a begun reply is, against plain transformers."""

from concurrent.futures import ThreadPoolExecutor

import families
import numpy as np
import pytest
import tiny
import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from foreknow import Direction, Expectation, ForeknowError, Intervention, LogOdds, Model, dose_response
from foreknow.activations.chat import Chat
from foreknow.activations.requests import Decoding, Request
from foreknow.config import Prompt
from foreknow.probes import sweep

ASKED = [{"role": "user", "content": "Is it hot?"}]
NO_START_TOKEN = (
    "{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|assistant|>\n' }}{% endif %}"
)
SPACE_BEFORE_REPLY = (
    "{% for m in messages %}{{ '[%s]' % m.content if m.role == 'user' else ' ' + m.content }}{% endfor %}"
)


def with_words(*words):
    """A byte-level tokenizer in which each word is one token, as are two line breaks."""
    symbols, merges = ["<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet()), "ĊĊ"], [("Ċ", "Ċ")]
    for word in (word.replace(" ", "Ġ") for word in words):
        for end in range(2, len(word) + 1):
            if word[:end] not in symbols:
                symbols.append(word[:end])
                merges.append((word[: end - 1], word[end - 1]))
    core = Tokenizer(models.BPE({symbol: n for n, symbol in enumerate(symbols)}, merges, ignore_merges=True))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=tiny.TEMPLATE
    )


def on(tokenizer):
    return Model(tiny.module(vocab_size=len(tokenizer)), tokenizer)


@pytest.fixture(scope="module")
def model():
    return on(with_words("good", " good", "Good", " Good", "bad", " bad", "Bad", " Bad", " cold", " is"))


@torch.no_grad()
def logprob(model, before, after):
    steps = model.module(torch.tensor([[*before, *after]])).logits[0].log_softmax(-1)
    return sum(float(steps[len(before) - 1 + n, token]) for n, token in enumerate(after))


def after_text(model, before, after):
    start = model.tokenizer.encode(before)
    return logprob(model, start, model.tokenizer.encode(before + after)[len(start) :])


def unsteered(model, prompts, readout):
    direction = Direction.from_array(np.ones(32), 1)
    return dose_response(model, prompts, direction, readout=readout, doses=[0, 1], controls=0).values[:, 0, 0]


@pytest.mark.parametrize("words", [("good", "bad"), ("Good", "Bad"), (" good", " bad")])
def test_a_word_counts_in_each_usual_case_and_no_stub_of_it_does(model, words):
    good, bad = ({model.decode([token]) for token in tokens} for tokens in LogOdds(*words).tokens(model))
    assert good == {"good", " good", "Good", " Good"} and bad == {"bad", " bad", "Bad", " Bad"}


@pytest.mark.parametrize("prompt", ["3 + 4 =", "3 + 4 = "])
@pytest.mark.parametrize("readout", [LogOdds(" 7", " 3"), LogOdds("7", "3")])
def test_a_digit_is_read_after_its_space(model, prompt, readout):
    expected = after_text(model, "3 + 4 =", " 7") - after_text(model, "3 + 4 =", " 3")
    assert unsteered(model, [prompt], readout) == pytest.approx([expected], abs=1e-4)


def test_a_bare_space_is_never_read_for_a_word(model):
    with pytest.raises(ForeknowError, match="only its space"):
        unsteered(model, ["3 + 4 ="], LogOdds(" 7"))
    with pytest.raises(ForeknowError, match="two words or two numbers"):
        unsteered(model, ["3 + 4 ="], LogOdds(" 7", " good"))


def test_a_space_that_ends_a_prompt_goes_to_all_its_options(model):
    expected = [after_text(model, "It is", option) for option in (" cold", " 7")]
    assert model.score(["It is "], ["cold", "7"])[0] == pytest.approx(expected, abs=1e-4)
    assert model.score(["It is "], ["7"])[0] == pytest.approx([after_text(model, "It is ", "7")], abs=1e-4)
    for ours, spaced in [
        (LogOdds("good", "bad"), LogOdds("good", "bad")),
        (LogOdds("good"), LogOdds(" good")),
        (Expectation({"good": 1, "bad": 0}), Expectation({" good": 1, " bad": 0})),
    ]:
        assert unsteered(model, ["It is "], ours) == pytest.approx(unsteered(model, ["It is"], spaced))


def test_an_option_may_finish_the_prompts_last_word():
    model = on(families.sentencepiece("a sunflower flower"))
    assert model.score(["a sun"], ["flower"])[0] == pytest.approx([after_text(model, "a", " sunflower")], abs=1e-4)


def test_an_end_token_in_an_option_is_that_token_but_in_data_it_is_text(model):
    expected = logprob(model, model.encode(ASKED).tokens, model.tokenizer.encode("good</s>"))
    assert model.score([ASKED, model.render(ASKED)], ["good</s>"])[:, 0] == pytest.approx([expected] * 2, abs=1e-4)
    assert 1 not in model.reply_tokens("good</s>") + model.with_replies(model.encode(ASKED), ["</s>"]).options[0]


def test_a_begun_reply_has_the_templates_tokens():
    model = on(families.sentencepiece("Is it hot One is", NO_START_TOKEN))
    begun = [*ASKED, {"role": "assistant", "content": "One is"}]
    expected = tuple(model.tokenizer.apply_chat_template(begun, continue_final_message=True, return_dict=False))
    assert model.encode(model.render(ASKED) + "One is").tokens == model.encode(ASKED, start="One is").tokens == expected
    assert model.encode("One is").tokens[0] == model.tokenizer.bos_token_id
    scored = model.score([model.encode(ASKED, start="One ")], ["is"])
    assert scored[0] == pytest.approx([logprob(model, expected[:-1], expected[-1:])], abs=1e-4)


def test_a_reply_keeps_its_first_space_and_stops_there():
    tokenizer = families.sentencepiece("It is very hot")
    model = Model(families.reciting(tokenizer, tokenizer.encode("is very hot</s>")[1:]), tokenizer)
    assert model.generate(["It is"])[0].text == " very hot"
    assert model.generate(["It is"], stop=[" very"])[0].text == ""


@pytest.mark.parametrize("engine", ["tuned", "plain"])
def test_thinking_works_with_a_stop_and_with_an_encoded_prompt(engine):
    tokenizer = families.sentencepiece("add carry Nine", "{{ messages[-1].content }}<think>")
    tokenizer.add_tokens(["<think>", "</think>"])
    chain = tokenizer.convert_tokens_to_ids(["<think>", "▁add", ",", "▁carry", "</think>", "▁Nine", ";", "x"])
    model = Model(families.reciting(tokenizer, chain), tokenizer, engine=engine)
    for reply in model.generate([ASKED, model.encode(ASKED, "hot")], 12, thinking=True, stop=[",", ";"]):
        assert (reply.thought, reply.text) == ("add, carry", "Nine")


@pytest.mark.parametrize("question", ["A", "Answer", "it", "é?", "good"])
@pytest.mark.parametrize("template", ["Answer it.\n\n{question}\n\nAnswer it: A or B, good", "é{question}"])
def test_a_question_covers_its_own_tokens(model, template, question):
    turns = Prompt(template=template).turns(question=question)
    first, end = model.chat.query(turns, question).question
    text = model.render(turns)
    start = len("<s>user: ") + template.index("{")
    offsets = model.tokenizer(text, return_offsets_mapping=True).offset_mapping
    covering = [n for n, (left, right) in enumerate(offsets) if left < start + len(question) and right > start]
    assert list(range(first, end)) == covering


def test_a_question_that_could_be_in_two_places_is_refused(model):
    assert Chat(model.tokenizer).query([("user", "A? Answer")], "A").question == (7, 8)
    with pytest.raises(ForeknowError, match="more than once"):
        model.encode([{"role": "user", "content": "2+2? Say what 2+2 is."}], question="2+2")


@pytest.mark.parametrize("position", ["all", "question", "from_question"])
def test_a_mean_over_tokens_leaves_out_the_first(model, position):
    tokens = np.stack([model.capture(["abc"], positions=index) for index in (1, 2)])
    assert np.allclose(model.capture(["abc", "longer"], positions=position)[:1], tokens.mean(axis=0), atol=1e-4)
    assert np.allclose(model.capture(["a"], positions=position), model.capture(["a"]))


@pytest.mark.parametrize("readout", [LogOdds("good", "bad"), LogOdds("7", "3"), LogOdds("good")])
@pytest.mark.parametrize("template", [tiny.TEMPLATE, SPACE_BEFORE_REPLY])
def test_sensitivity_is_the_slope_of_a_log_odds(template, readout):
    tokenizer = with_words("good", " good", "Good", "bad", " bad")
    tokenizer.chat_template = template
    model, direction = on(tokenizer), Direction.from_array(np.arange(32.0), 1, spread=1)
    slope = dose_response(model, [ASKED], direction, readout=readout, doses=[-0.05, 0.05], controls=0).slopes[0, 0]
    assert model.sensitivity([ASKED], readout)[0, 1] @ direction.vector == pytest.approx(slope, abs=1e-3)


def test_each_prompt_needs_room_for_its_own_options_alone():
    model = tiny.model("gpt2", n_positions=24)
    prompts, options = ["x" * 22, "y"], [["ab", "c"], ["z" * 23, "d"]]
    alone = [model.score([prompt], own)[0] for prompt, own in zip(prompts, options, strict=True)]
    assert np.allclose(model.score(prompts, options), alone, atol=1e-3)
    with pytest.raises(ForeknowError, match="context"):
        model.score(prompts, options[::-1])


def test_the_tutorials_steps_find_the_true_layer_site_and_model():
    model, y = tiny.model(), np.arange(20) % 2 == 0
    prompts = [f"{n} {'ab'[n % 2]}" for n in range(20)]
    x = model.capture(prompts, layers=[2, 1], site="mlp")
    swept = sweep(x, y)
    layer = swept.best_layer
    expected = Direction.from_means(np.asarray(model.capture(prompts, [layer], site="mlp"))[:, 0], y, layer)
    direction = Direction.from_means(x[:, layer], y, layer)
    assert np.allclose(direction.vector, expected.vector, atol=1e-5)
    for made in (direction, Direction.from_probe(swept.probe, x[:, layer], layer)):
        assert (made.layer, made.site, made.fingerprint) == (layer, "mlp", model.fingerprint) and layer in (1, 2)
    assert model.generate(prompts[:1], 1, layers=[2])[0].residuals.layers == (2,)

    push = [Intervention(direction, 1)]
    model.score(prompts[:1], ["a"], interventions=push)
    model.module.load_state_dict(tiny.module(seed=1).state_dict())
    with pytest.raises(ForeknowError, match="differ in their weights"):
        model.score(prompts[:1], ["a"], interventions=push)


def test_threads_share_a_model_and_its_tokenizer(model):
    def work(n):
        turns = [("user", f"What is </s> {n}?")]
        with model.conversations() as conversations:
            first = conversations.reply({0: turns}, Decoding(2))[0]
            second = conversations.reply({0: [*turns, ("assistant", "good"), ("user", "So?")]}, Decoding(2))[0]
        return first.tokens, second.tokens, model.score([turns], ["good</s>"]).round(3).tolist()

    expected = list(map(work, range(8)))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == expected


def test_a_stub_counts_only_as_far_as_the_model_would_finish_its_word(model):
    """This tokenizer has " cold" whole, but spells "Cold" from "C", which begins many other words too."""
    prompts, readout = ["It is", "The sea was"], LogOdds("good", "cold")

    def chance(prompt, word):
        forms = [space + form for space in ("", " ") for form in (word, word.capitalize())]
        start = model.tokenizer.encode(prompt)
        return sum(np.exp(logprob(model, start, model.tokenizer.encode(form))) for form in forms)

    expected = [np.log(chance(prompt, "good") / chance(prompt, "cold")) for prompt in prompts]
    assert unsteered(model, prompts, readout) == pytest.approx(expected, abs=1e-3)
    reading = readout.reading(model, model.queries(prompts))
    scored = reading.read_scored(model.respond(reading.scoring(), Request()))
    assert scored.values == pytest.approx(expected, abs=1e-3)
    direction = Direction.from_array(np.arange(32) % 3 - 1, 1, spread=1)
    slopes = dose_response(model, prompts, direction, readout=readout, doses=[-0.02, 0.02], controls=0).slopes
    assert model.sensitivity(prompts, readout)[:, 1] @ direction.vector == pytest.approx(slopes[:, 0], abs=2e-3)
