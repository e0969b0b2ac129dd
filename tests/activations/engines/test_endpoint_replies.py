"""What a server can send in place of a plain reply, and what `generate` asks of it."""

import math

import players
import pytest
from players import completion

import foreknow
from foreknow import ForeknowError, Model
from foreknow.activations.engines import endpoint
from foreknow.config import EndpointConfig

pytest.importorskip("openai")
CHAT = [{"role": "user", "content": "Where is the Louvre?"}]


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(endpoint, "_FIRST_PAUSE", 0)


def hosted(url, **settings):
    return Model(endpoint.EndpointEngine("hosted", EndpointConfig(url=url, **settings)))


def reply_to(response, **options):
    with players.serving(lambda turns: response) as (url, _):
        return hosted(url).generate([CHAT], **options)[0]


ERRORS = [
    completion("", "error"),
    completion("Par", "error"),
    completion("Par", "abort"),
    completion(None, None),
    {"error": {"message": "Upstream is down.", "code": 502}},
    {"choices": []},
    {"choices": [{"message": {"content": "Par"}, "error": {"message": "Cut off."}}]},
]


@pytest.mark.parametrize("error", ERRORS)
def test_an_error_inside_a_success_is_retried_and_never_taken_for_a_reply(error):
    responses = [error, error, "Paris"]
    with players.serving(lambda turns: responses.pop(0)) as (url, _):
        assert hosted(url).generate([CHAT])[0].text == "Paris"
    with players.serving(lambda turns: error) as (url, seen), pytest.raises(ForeknowError, match="a rerun resumes"):
        hosted(url, retries=2).generate([CHAT])
    assert len(seen) == 3


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        (completion("Par", "content_filter"), "filtered"),
        (completion(None, "SAFETY"), "filtered"),
        (completion(None, "content_filter: OTHER"), "filtered"),
        ({"error": {"code": "content_filter"}}, "filtered"),
        (completion(None, refusal="I cannot help with that."), "refused"),
        (completion([{"type": "refusal", "refusal": "No."}]), "refused"),
        (completion("", "refusal"), "refused"),
    ],
)
def test_a_withheld_reply_is_missing(response, reason):
    reply = reply_to(response)
    assert (reply.missing, reply.text) == (reason, "")


def test_one_filtered_prompt_costs_only_its_own_reply():
    def trouble(number, body):
        return (400, {"code": "content_filter"}) if body["messages"][0]["content"] == "Bad" else None

    with players.serving(lambda turns: "Paris", trouble) as (url, _):
        replies = hosted(url).generate([CHAT, "Bad", CHAT])
    assert [(reply.text, reply.missing) for reply in replies] == [("Paris", None), ("", "filtered"), ("Paris", None)]


@pytest.mark.parametrize(
    "response",
    [
        completion("Paris", reasoning="Hm."),
        completion("Paris", reasoning_content="Hm."),
        completion("<think>Hm.</think>Paris"),
        completion(
            [
                {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]},
                {"type": "text", "text": "Par"},
                {"type": "text", "text": "is"},
            ]
        ),
    ],
)
def test_a_thought_is_set_apart_wherever_the_server_puts_it(response):
    reply = reply_to(response)
    assert (reply.text, reply.thought, reply.reasoned) == ("Paris", "Hm.", True)


def test_something_else_than_a_completion_is_refused_at_once():
    with players.serving(lambda turns: {"hello": 1}) as (url, seen), pytest.raises(ForeknowError, match="base URL"):
        hosted(url).generate([CHAT])
    assert len(seen) == 1


def test_a_reply_has_as_many_tokens_as_the_server_counted_and_no_made_up_chances():
    reply = reply_to(completion("In Paris", usage={"prompt_tokens": 9, "completion_tokens": 3}))
    assert len(reply.tokens) == reply.answer_tokens == 3 and math.isnan(sum(reply.logprobs))


def test_a_stop_ends_the_reply_and_not_its_thought():
    reply = reply_to(completion("<think>One. Two.</think>Paris, France. Yes", "length"), stop=[".", ","])
    assert (reply.text, reply.thought, reply.cut_off) == ("Paris", "One. Two.", False)


def test_the_seed_fixes_each_sample():
    with players.serving(lambda turns: "Paris") as (url, seen):
        for seed in (1, 1, 2):
            hosted(url, concurrency=1).generate([CHAT, CHAT], temperature=1, seed=seed)
    seeds = [body["seed"] for _, _, body in seen]
    assert seeds[:2] == seeds[2:4] and len(set(seeds)) == 4


def test_a_server_that_takes_no_seed_is_asked_without_one_and_the_user_is_told(capsys):
    def trouble(number, body):
        return (422, {"message": "Extra inputs are not permitted: seed"}) if "seed" in body else None

    with players.serving(lambda turns: "Paris", trouble) as (url, _):
        assert hosted(url).generate([CHAT], temperature=1)[0].text == "Paris"
    assert "refuses a seed" in capsys.readouterr().err


def test_errors_and_refusals_do_not_make_a_model_that_is_always_right_overconfident(tmp_path):
    failed_once = set()

    def script(turns):
        number = players.riddle(turns)[0]
        if "chance of being right" in turns[-1][1]:
            return "100%"
        if number % 10 == 0 and number not in failed_once:
            failed_once.add(number)
            return completion("", "error")
        withheld = {1: completion("", "content_filter"), 2: completion(None, refusal="No.")}
        return withheld.get(number % 10, "yes")

    with players.serving(script) as (url, _):
        run = foreknow.run("confidence", out=tmp_path, model="hosted", task=players.ITEMS[:20], endpoint={"url": url})
    results = run.results()
    assert (results["accuracy"], results["n_attempts"], results["n_ungraded"]) == (1, 16, 4)
    assert results["forecasts"]["verbal"]["overconfidence"] == 0
