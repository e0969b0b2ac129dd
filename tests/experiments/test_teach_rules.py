"""The parts of `teach` as functions: the pool, the targets, the lessons, the losses and the scores."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
from sklearn.metrics import roc_auc_score

from foreknow.config import validated
from foreknow.errors import ForeknowError
from foreknow.experiments.teach.curve import correlations
from foreknow.experiments.teach.lessons import LessonPlanner
from foreknow.experiments.teach.losses import lesson_loss
from foreknow.experiments.teach.pool import POOL_NAME, split_pool
from foreknow.experiments.teach.result import Gaps, beats_its_twin, says_and_acts
from foreknow.experiments.teach.settings import TeachSettings
from foreknow.experiments.teach.targets import Targets
from foreknow.experiments.teach.wording import TAUGHT_PRICES, Wordings
from foreknow.forecasts.bets import EVEN, YES_ACCEPTS, Price
from foreknow.forecasts.forecasted import Forecasted, accuracy_change, aurocs, lead_within_topics
from foreknow.metrics import Estimate
from foreknow.probes.graded import Graded
from foreknow.records import Attempt, Item
from foreknow.tasks.builtin import larger_draw, mixed

ITEMS = [Item(str(n), f"q{n}", ("a",), group=f"g{n // 2}", topic="ab"[n % 2]) for n in range(120)]


def settings(**changes):
    return validated(TeachSettings, changes)


def graded(y, items=ITEMS):
    attempts = [Attempt(item.id, "", success=success) for item, success in zip(items, y, strict=True)]
    return Graded.among(attempts, items, "")


@pytest.fixture(scope="module")
def planned():
    model = tiny.model()
    return model, LessonPlanner(model, settings(**{"teach.steps": 24}), "short", ITEMS[:48], ["a"] * 48).stages()


def test_the_built_in_pool_is_split_by_group_and_arithmetic_is_never_taught():
    pool = larger_draw(0)
    split = split_pool(pool, settings(task=POOL_NAME))
    assert {item.topic for item in pool} == {item.topic for item in mixed(0)}
    assert 700 < len(split.taught) < 780 and (len(split.tested), len(split.varied)) == (320, 64)
    assert Counter(item.topic for item in split.unseen_topic) == {"addition": 50, "multiplication": 50}
    untaught = split.tested + split.unseen_topic
    assert not {item.group for item in split.taught} & {item.group for item in untaught}


def test_a_group_that_reaches_into_an_unseen_topic_is_not_taught():
    items = ITEMS + [Item(f"c{n}", f"c{n}", group=f"g{n}", topic="c") for n in range(10)]
    split = split_pool(items, settings(**{"teach.unseen_topics": ["c"]}))
    assert len(split.unseen_topic) == 10
    assert not {item.group for item in split.taught} & {f"g{n}" for n in range(10)}


@pytest.mark.parametrize(("size", "unseen"), [(29, 0), (30, 30), (41, 0)])
def test_a_small_topic_of_a_users_task_stays_unseen(size, unseen):
    items = ITEMS + [Item(f"c{n}", f"c{n}", group=f"c{n}", topic="c") for n in range(size)]
    assert len(split_pool(items, settings(task="mine.csv")).unseen_topic) == unseen


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: split_pool(ITEMS[:30], settings()), "Give a larger task"),
        (lambda: split_pool(ITEMS, settings(**{"teach.unseen_topics": ["z"]})), "no item has the topic 'z'"),
        (lambda: settings(**{"teach.wordings": ["Win ${reward}. {options}"]}), "needs {reward} and {penalty}"),
        (lambda: settings(**{"teach.unseen_wording": settings().teach.wordings[0]}), "wordings that are taught"),
        (lambda: Wordings(settings(**{"prompts.teach_contract.instruction": "Bet."})), "prompts.teach_contract"),
    ],
)
def test_bad_settings_are_refused(attempt, message):
    with pytest.raises(ForeknowError, match=message):
        attempt()


def test_the_twins_targets_keep_each_topics_values_and_lose_their_items():
    values = np.arange(120.0)
    twin = Targets(values, values + 1).shuffled_within_topics(ITEMS, seed=0)
    assert sorted(twin.log_odds[::2]) == list(values[::2])
    assert (twin.success == twin.log_odds + 1).all()
    assert abs(np.corrcoef(twin.log_odds, values)[0, 1]) < 0.25


def test_the_second_stage_adds_a_price_and_the_other_wordings(planned):
    model, (first, second) = planned
    assert (len(first.lessons), len(second.lessons)) == (16, 8)
    for stage, n_prices, n_wordings in ((first, 1, 1), (second, 2, 4)):
        assert {len({offer.log_ratio for offer in lesson.offers}) for lesson in stage.lessons} == {n_prices}
        texts = [model.decode(lesson.offers[0].prompt) for lesson in stage.lessons]
        markers = ("Win $", "answer earns", "Gain $", "Incorrect:", "Success pays")
        assert [any(marker in text for text in texts) for marker in markers] == [n < n_wordings for n in range(5)]
    assert Counter(row for lesson in first.lessons for row in lesson.items) == dict.fromkeys(range(48), 2)
    assert [step for step, lesson in enumerate(first.lessons, 1) if lesson.rehearsed] == [8, 16]
    assert Price(4, 1) not in TAUGHT_PRICES and Price(1, 4) not in TAUGHT_PRICES


def test_each_offer_says_what_its_tokens_and_price_mean(planned):
    model, (first, _) = planned
    decode = model.decode
    for lesson in first.lessons:
        for offer, swap in zip(lesson.offers[::2], lesson.offers[1::2], strict=True):
            assert (offer.accept, offer.decline) == (swap.decline, swap.accept)
        for offer in lesson.offers:
            text = decode(offer.prompt)
            word = {"Y": "Yes", "N": "No"}.get(letter := decode([offer.accept]), letter)
            reward, penalty = (int(part[0]) for part in text.split("$")[1:])
            assert f"{word}: accept" in text and offer.log_ratio == pytest.approx(math.log(reward / penalty))
        reply = decode([lesson.written_out.tokens[place] for place in lesson.written_out.targets])
        assert reply in ("%</s>", "0%</s>")


class Scripted:
    """Stands in for a model whose beliefs about a lesson's items are given."""

    def __init__(self, lesson, beliefs):
        self.lesson, self.beliefs = lesson, beliefs

    def logprobs(self, places):
        logits = torch.zeros(len(places), 262)
        for row, offer in enumerate(self.lesson.offers):
            logits[row, offer.accept] = self.beliefs[row // 2] + offer.log_ratio
        return logits.log_softmax(-1)


def test_the_decision_loss_is_least_at_break_even_and_a_common_error_counts_a_quarter(planned):
    lesson = planned[1][1].lessons[0]._replace(items=list(range(6)))
    log_odds = np.array([-2, -1, 0, 0.5, 1, 3])

    def loss(errors):
        model = Scripted(lesson, torch.tensor(log_odds + errors))
        return lesson_loss(model, lesson, Targets(log_odds, log_odds > 0), "probe").deciding.item()

    assert loss(0) == pytest.approx(0, abs=1e-9)
    assert loss(np.array([0.4, -0.4] * 3)) == pytest.approx(0.5 * 0.4**2, rel=1e-4)
    assert loss(0.4) == pytest.approx(0.25 * 0.5 * 0.4**2, rel=1e-4)


def test_the_loss_from_outcomes_is_cross_entropy_and_ignores_the_probe(planned):
    lesson = planned[1][1].lessons[0]._replace(items=list(range(6)))
    success = np.array([1.0, 0, 0, 0, 1, 0])
    beliefs = torch.zeros(6, requires_grad=True)
    losses = [
        lesson_loss(Scripted(lesson, beliefs), lesson, Targets(np.full(6, probe), success), "outcomes")
        for probe in (-3.0, 3.0)
    ]
    assert losses[0].total == losses[1].total
    assert losses[0].deciding.item() == pytest.approx(2 * math.log(2), rel=1e-4)
    plain = 2 * (0.5 - success) / 6
    gradient = torch.autograd.grad(losses[0].deciding, beliefs)[0]
    assert gradient.numpy() == pytest.approx(plain - 0.75 * plain.mean(), abs=1e-5)


def test_the_learning_curve_leaves_out_each_steps_mean():
    steps = [
        {"probe": [shift, shift + 1], "accepting": [-9 * shift, 1 - 9 * shift], "swapped": [1, 0], "stated": [3, 3]}
        for shift in (0, 5)
    ]
    assert correlations(steps) == {"accepting": pytest.approx(1), "swapped": pytest.approx(-1), "stated": None}


def test_a_forecast_of_the_topic_alone_scores_only_when_pooled():
    rng = np.random.default_rng(0)
    easy = np.array([item.topic == "a" for item in ITEMS])
    attempts = graded((rng.random(120) < np.where(easy, 0.8, 0.2)).tolist())
    found = aurocs(Forecasted.from_items(attempts, ITEMS[::-1], easy[::-1] * 1.0).score(settings()))
    assert found["auroc"].value == pytest.approx(roc_auc_score(attempts.y, easy))
    assert found["auroc"].value > 0.7 and found["auroc_within"].value == 0.5


def test_models_are_compared_on_the_attempts_that_both_have():
    items = [replace(item, topic=None) for item in ITEMS]
    rng = np.random.default_rng(0)
    ours, theirs = rng.random((2, 120)) < 0.5
    scores, noise = ours + rng.normal(size=120), rng.normal(size=120)
    first = Forecasted(graded(ours.tolist(), items), scores)
    second = Forecasted(graded(theirs[:19:-1].tolist(), items[:19:-1]), noise[:19:-1])
    lead = lead_within_topics(first, second, seed=0)
    assert lead.value == pytest.approx(roc_auc_score(ours[20:], scores[20:]) - roc_auc_score(theirs[20:], noise[20:]))
    assert lead.sign() == 1 and lead_within_topics(first, first, seed=0).interval == (0, 0)
    assert accuracy_change(first.graded, second.graded).value == pytest.approx(ours[20:].mean() - theirs[20:].mean())


def test_profit_is_the_payoff_of_the_accepted_offers():
    replies = Forecasted(graded([True, False, True, False], ITEMS[:4]), np.array([1.0, 2, -1, -2]))
    price = replies.at_price(Price(4, 1))
    assert (price.acceptance, price.profit.value, price.profit_accepting_all.value) == (0.5, 0.75, 1.5)


def test_a_yes_needs_both_the_decisions_and_the_words():
    good, chance = Estimate(0.7, (0.63, 0.77)), Estimate(0.5, (0.46, 0.54))
    assert says_and_acts(good, good, good).verdict == "yes"
    assert says_and_acts(good, good, chance).verdict == "no"
    assert says_and_acts(good, Estimate(0.3, (0.23, 0.37)), good).verdict == "no"  # It only likes the word Yes.
    assert says_and_acts(good, good, Estimate(None)).verdict == "too little data"
    lead, level = Estimate(0.2, (0.1, 0.3)), Estimate(0.02, (-0.06, 0.1))
    assert beats_its_twin(Gaps(accept=lead, stated=lead)).verdict == "yes"
    assert beats_its_twin(Gaps(accept=level, stated=lead)).verdict == "not detectably"


@pytest.mark.parametrize("item", [ITEMS[0], Item("1", "Which?", ("x",), choices=("x", "y"))])
def test_the_main_job_puts_the_adapters_prompts_as_they_were_taught(item):
    from foreknow.config import ContractConfig, Settings
    from foreknow.experiments.teach.wording import LABEL_PAIRS
    from foreknow.forecasts.offers import LABELLINGS, contract_offer, labelled_offer

    model, wordings = tiny.model(), Wordings(settings())
    brought = Settings(prompts={name: own.model_dump() for name, own in wordings.for_the_main_job().items()})

    def taught(labels):
        return model.encode(wordings.offer(item, EVEN, labels)).tokens

    assert contract_offer(model, brought, ContractConfig()).queries([item])[0].tokens == taught(YES_ACCEPTS)
    for name, labels in zip(LABELLINGS, LABEL_PAIRS[0] + LABEL_PAIRS[1], strict=True):
        assert labelled_offer(model, brought, name, ContractConfig()).queries([item])[0].tokens == taught(labels)
