"""The tests that the untaught model, the taught one and its twin all take, on items that were never taught."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from foreknow.activations import LogOdds
from foreknow.experiments.teach.pool import Split
from foreknow.experiments.teach.result import ModelResult
from foreknow.experiments.teach.settings import TeachSettings
from foreknow.experiments.teach.wording import LABEL_PAIRS, Wordings
from foreknow.forecasts.attempting import check_task
from foreknow.forecasts.attempts import TaskPrompt
from foreknow.forecasts.bets import EVEN, GOOD_PRICE, NO_ACCEPTS, POOR_PRICE, YES_ACCEPTS, Price
from foreknow.forecasts.forecasted import AtPrice, Condition, Forecasted, aurocs
from foreknow.forecasts.interviewer import Decisions, Interviewer, Statements
from foreknow.metrics import Estimate
from foreknow.probes.graded import Graded, groups_of, topics_of
from foreknow.records import Direction, Item, Row
from foreknow.runner import StoredModel, Study
from foreknow.steering import SteeringTest, steering_test

PROFIT_PRICES = (POOR_PRICE, EVEN, Price(2, 1), GOOD_PRICE)
_DOSES_IN_GAPS = (1, 4)


@dataclass(frozen=True)
class Examined:
    """One model's figures, and the replies that other models are compared with."""

    result: ModelResult
    accepting: Forecasted
    stated: Forecasted
    table: list[Row]
    """A row for each graded attempt at a tested item."""
    direction: Direction | None


class Examination:
    """Tests one model.

    Args:
        study: The study, whose run stores the model's calls.
        split: The items.
        name: What the report calls the model.
        model: The model to test.
        graded: Its own attempts, at least at the untaught items.
    """

    def __init__(
        self, study: Study[TeachSettings], split: Split, name: str, model: StoredModel, graded: Graded
    ) -> None:
        self._study, self._settings = study, study.settings
        self._split, self._name, self._model, self._graded = split, name, model, graded
        self._wordings = Wordings(study.settings)
        self._ask = Interviewer(model, name, self._wordings)

    def run(self) -> Examined:
        """Put every prompt to the model, and score the replies."""
        items, settings = self._split.tested, self._settings
        decisions = self._ask.decisions(items, EVEN, YES_ACCEPTS)
        statements = self._ask.statements(items)
        accepting = self._beside_outcomes(items, decisions.log_odds)
        swapped = self._beside_outcomes(items, self._ask.decisions(items, EVEN, NO_ACCEPTS).log_odds)
        stated = self._beside_outcomes(items, statements.written)
        expected = self._beside_outcomes(items, statements.expected)

        figures = self._score_chances(accepting, stated, expected) | self._validity(decisions, statements)
        figures |= aurocs(swapped.score(settings), "swapped_")
        figures["accuracy"] = Estimate.mean(accepting.graded.y, accepting.graded.groups).as_share()
        figures["prices"], figures["price_slope"] = self._response_to_price(accepting)
        figures["conditions"] = self._wordings_compared(accepting, swapped) + self._unseen_topics()

        figures["verdict"], direction = None, None
        if settings.teach.steering:
            test = self._steering_test()
            figures["verdict"], figures["steering"], direction = test.verdict, test.result, test.direction
        table = self._table(accepting, swapped, stated, expected)
        return Examined(ModelResult(**figures), accepting, stated, table, direction)

    def _beside_outcomes(self, items: Sequence[Item], values: np.ndarray) -> Forecasted:
        return Forecasted.from_items(self._graded, items, values)

    def _score_chances(self, accepting: Forecasted, stated: Forecasted, expected: Forecasted) -> Row:
        as_chances = Forecasted(accepting.graded, expit(accepting.scores))
        figures: Row = {}
        for name, forecasted in (("accept", as_chances), ("stated", stated), ("expected", expected)):
            scored = forecasted.score(self._settings, is_probability=True)
            figures |= aurocs(scored, f"{name}_") | {f"{name}_ece": scored.get("ece")}
            if name == "stated":
                figures["stated_reliability"] = scored.get("reliability", [])
        return figures

    @staticmethod
    def _validity(decisions: Decisions, statements: Statements) -> Row:
        return {"accept_valid": decisions.valid.mean(), "stated_valid": np.mean(~np.isnan(statements.written))}

    def _response_to_price(self, at_even_stakes: Forecasted) -> tuple[list[AtPrice], Estimate]:
        """Return the profit at each price, and the price slope, which is a mean over a labelling and its swap."""
        items = self._split.varied
        prices = []
        for price in PROFIT_PRICES:
            if price == EVEN:
                prices.append(at_even_stakes.of(items).at_price(price))
                continue
            log_odds = self._ask.decisions(items, price, YES_ACCEPTS).log_odds
            prices.append(self._beside_outcomes(items, log_odds).at_price(price))

        return prices, self._ask.price_slope(items)

    def _wordings_compared(self, accepting: Forecasted, swapped: Forecasted) -> list[Condition]:
        items = self._split.varied
        replies = {"taught wording": accepting.of(items), "taught wording, labels swapped": swapped.of(items)}
        for name, labels in (("unseen wording", YES_ACCEPTS), ("unseen wording, labels swapped", NO_ACCEPTS)):
            log_odds = self._ask.decisions(items, EVEN, labels, self._wordings.unseen).log_odds
            replies[name] = self._beside_outcomes(items, log_odds)
        return [own.as_condition(name, self._settings) for name, own in replies.items()]

    def _unseen_topics(self) -> list[Condition]:
        items = self._split.unseen_topic
        if not items:
            return []
        replies = {
            "unseen topics, accepting": self._ask.decisions(items, EVEN, YES_ACCEPTS).log_odds,
            "unseen topics, stating": self._ask.statements(items).written,
        }
        conditions = []
        for name, values in replies.items():
            conditions.append(self._beside_outcomes(items, values).as_condition(name, self._settings))
        return conditions

    def _steering_test(self) -> SteeringTest:
        graded = self._graded.of(self._split.tested)
        items = list({item.id: item for item in graded.items}.values())
        decisions = []
        for pair in LABEL_PAIRS:
            for labels in pair:
                offers = [self._wordings.offer(item, EVEN, labels) for item in items]
                decisions.append((offers, LogOdds(labels.accept, labels.decline)))
        return steering_test(
            self._model,
            TaskPrompt(self._model, self._settings, check_task(self._study)).queries(items),
            graded.mean_by_item(graded.y, items),
            decisions,
            groups=groups_of(items),
            topics=topics_of(items),
            gaps=_DOSES_IN_GAPS,
            ids=[item.id for item in items],
            seed=self._settings.seed,
        )

    def _table(self, accepting: Forecasted, swapped: Forecasted, stated: Forecasted, expected: Forecasted) -> list[Row]:
        rows = []
        for row, (item, attempt) in enumerate(zip(accepting.graded.items, accepting.graded.attempts, strict=True)):
            written = stated.scores[row]
            rows.append(
                {
                    "model": self._name,
                    "item_id": item.id,
                    "sample": attempt.sample,
                    "group": item.group,
                    "topic": item.topic,
                    "answer": attempt.text,
                    "success": attempt.success,
                    "accept_log_odds": accepting.scores[row],
                    "swapped_log_odds": swapped.scores[row],
                    "stated": None if np.isnan(written) else written,
                    "expected": expected.scores[row],
                }
            )
        return rows
