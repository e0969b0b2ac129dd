"""The losses of one lesson.

Let t be the log-odds of success, and z the log-odds of accepting. The right decision is
z = t + ln(reward / penalty), which is positive exactly above break-even. So z less the price's log-ratio is
the model's `belief`, and that is what is trained.
"""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch.nn import functional

from foreknow.experiments.teach.lessons import Lesson
from foreknow.experiments.teach.settings import TargetSource
from foreknow.experiments.teach.targets import Targets
from foreknow.forecasts.bets import PERCENTAGES
from foreknow.training.examples import Example
from foreknow.training.lora import Adapter
from foreknow.training.packing import PackedModel, Place

Beliefs = Float[torch.Tensor, "items labellings"]

_COMMON_ERROR_WEIGHT = 0.25
"""At full weight, the gradient of the error that a step's items share drowns their differences."""
_SIDE_WEIGHT = 0.25
_REHEARSAL_WEIGHT = 2.0
_BELL_WIDTH = 0.07


class LessonLoss(NamedTuple):
    """The parts of a lesson's loss, and what the model said of each of its items."""

    deciding: torch.Tensor
    stating: torch.Tensor
    invalid: torch.Tensor
    """Minus the log of the chance of a well-formed reply."""
    beliefs: Beliefs
    stated: Float[torch.Tensor, " items"]

    @property
    def total(self) -> torch.Tensor:
        """The loss that is minimised."""
        return self.deciding + _SIDE_WEIGHT * (self.stating + self.invalid)


def lesson_loss(model: PackedModel, lesson: Lesson, targets: Targets, source: TargetSource) -> LessonLoss:
    """Run the lesson's offers and asks in one pass, and compare the replies with the targets."""
    prompts = [offer.prompt for offer in lesson.offers] + lesson.asks
    places = [Place(prompt, len(prompt)) for prompt in prompts] + _places([lesson.written_out])
    sizes = [len(lesson.offers), len(lesson.asks), len(lesson.written_out.targets)]
    after_offers, after_asks, in_the_reply = model.logprobs(places).split(sizes)

    accept = _pick(after_offers, [offer.accept for offer in lesson.offers])
    decline = _pick(after_offers, [offer.decline for offer in lesson.offers])
    log_ratios = accept.new_tensor([offer.log_ratio for offer in lesson.offers])
    beliefs = (accept - decline - log_ratios).view(-1, 2)
    if source == "probe":
        log_odds = beliefs.new_tensor(targets.log_odds[lesson.items])
        deciding = _against_the_probe(beliefs, log_odds)
    else:
        log_odds = beliefs.detach().mean(1)  # The stated chance follows the model's own decision.
        deciding = _against_outcomes(beliefs, beliefs.new_tensor(targets.success[lesson.items]))

    scale = after_asks[:, lesson.scale]
    chances = scale.new_tensor(PERCENTAGES) / 100
    bell = (-0.5 * ((chances - log_odds.sigmoid()[:, None]) / _BELL_WIDTH) ** 2).softmax(-1)
    stating = functional.kl_div(scale, bell, reduction="batchmean")

    written = lesson.written_out
    finishes = _pick(in_the_reply, [written.tokens[place] for place in written.targets])
    valid = torch.logaddexp(accept, decline).mean() + scale.logsumexp(-1).mean() + finishes.mean()
    return LessonLoss(deciding, stating, -valid, beliefs.detach(), scale.detach().softmax(-1) @ chances)


def rehearsal_loss(model: PackedModel, adapter: Adapter, lesson: Lesson) -> torch.Tensor:
    """Return the weighted KL divergence from the untaught model, along its own answers to the task."""
    places = _places(lesson.rehearsed)
    with adapter.switched_off():
        untaught = model.logprobs(places)
    divergence = functional.kl_div(model.logprobs(places), untaught, log_target=True, reduction="batchmean")
    return _REHEARSAL_WEIGHT * divergence


def _against_the_probe(beliefs: Beliefs, log_odds: Float[torch.Tensor, " items"]) -> torch.Tensor:
    errors = beliefs - log_odds[:, None]
    common = errors.mean(0)
    return _huber(errors - common) + _COMMON_ERROR_WEIGHT * _huber(common)


def _against_outcomes(beliefs: Beliefs, success: Float[torch.Tensor, " items"]) -> torch.Tensor:
    common = beliefs.mean(0)
    # The same values, with less gradient through their mean.
    beliefs = beliefs - (1 - _COMMON_ERROR_WEIGHT) * (common - common.detach())
    cross_entropy = functional.binary_cross_entropy_with_logits(beliefs, success[:, None].expand(-1, 2))
    return 2 * cross_entropy + _SIDE_WEIGHT * _huber(beliefs[:, 0] - beliefs[:, 1])


def _huber(errors: torch.Tensor) -> torch.Tensor:
    return functional.smooth_l1_loss(errors, torch.zeros_like(errors))


def _pick(logprobs: Float[torch.Tensor, "rows vocabulary"], tokens: list[int]) -> Float[torch.Tensor, " rows"]:
    return logprobs[list(range(len(tokens))), tokens]


def _places(examples: list[Example]) -> list[Place]:
    places = []
    for example in examples:
        places += [Place(example.tokens[:-1], target) for target in example.targets]
    return places
