"""One iteration: write tasks, judge them, filter, and update."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Int

from foreknow.experiments.knowrl.filters import rejection
from foreknow.experiments.knowrl.introspection import (
    FEASIBLE,
    INFEASIBLE,
    UNREADABLE,
    LabelledTask,
    Written,
    judge,
    write,
)
from foreknow.experiments.knowrl.result import Candidate, Update
from foreknow.experiments.knowrl.settings import KnowRLSettings
from foreknow.files import content_key
from foreknow.runner import StoredModel

if TYPE_CHECKING:
    from foreknow.training.lora import Adapter
    from foreknow.training.packing import PackedModel

HIGH_CONSENSUS = 7 / 8
"""A task with this reward joins the examples."""
DOMINANT = 0.9
"""Half the tasks are written for each verdict, so one that takes this share of the votes ignores the task."""
_PERPLEXITY_BATCH = 16

Votes = Int[np.ndarray, "tasks 3"]


@dataclass
class Loop:
    """Trains an adapter on the tasks that its model writes."""

    adapter: Adapter
    settings: KnowRLSettings
    seeds: Sequence[LabelledTask]

    @cached_property
    def perplexity_ceiling(self) -> float:
        """The highest perplexity that a written task may have: a quantile of the seed tasks' own."""
        share = self.settings.knowrl.perplexity
        if share is None:
            return np.inf
        return float(np.quantile(self._perplexities([text for text, _ in self.seeds]), share))

    @cached_property
    def _packed(self) -> PackedModel:
        """The model that perplexities are read from. It is made once, as making it runs trial passes."""
        from foreknow.training.packing import PackedModel

        return PackedModel(self.adapter.model)

    def iterate(self, model: StoredModel, number: int, earlier: Sequence[Candidate]) -> tuple[list[Candidate], Update]:
        """Train the adapter for one iteration.

        Args:
            model: The adapter's model with its present weights. It is out of date afterwards.
            number: The number of this iteration, from 1.
            earlier: The tasks of the iterations before.
        """
        knowrl = self.settings.knowrl
        seed = content_key(self.settings.seed, "iteration", number)
        rng = np.random.default_rng(int(seed, 16))
        kept_earlier = [candidate for candidate in earlier if not candidate.filtered]
        agreed = [(own.task, own.verdict) for own in kept_earlier if own.reward >= HIGH_CONSENSUS]

        written = write(model, self.settings, [*self.seeds, *agreed], knowrl.candidates, seed)
        votes = rng.multinomial(knowrl.judgments, judge(model, self.settings, [own.task for own in written]))
        candidates = self._filter(number, written, votes, kept_earlier)

        kept = [index for index, candidate in enumerate(candidates) if not candidate.filtered]
        rewards = np.array([candidates[index].reward for index in kept])
        kl = self._reinforce([written[index] for index in kept], rewards, rng) if len(kept) > 1 else None
        share = _feasible_share(votes)
        return candidates, Update(
            reward=rewards.mean() if kept else None,
            n_written=len(written),
            n_kept=len(kept),
            kl=kl,
            feasible_share=share,
            collapsed=share is not None and max(share, 1 - share) >= DOMINANT,
            unreadable_share=votes[:, UNREADABLE].sum() / votes.sum(),
        )

    def _filter(
        self, number: int, written: Sequence[Written], votes: Votes, kept_earlier: Sequence[Candidate]
    ) -> list[Candidate]:
        retained = [text for text, _ in self.seeds] + [candidate.task for candidate in kept_earlier]
        perplexities = self._perplexities([own.task for own in written])
        candidates = []
        for own, own_votes, perplexity in zip(written, votes, perplexities, strict=True):
            reason = self._rejection(own, retained, perplexity)
            if reason is None:
                retained.append(own.task)
            feasible, infeasible = own_votes[FEASIBLE], own_votes[INFEASIBLE]
            candidate = Candidate(
                iteration=number,
                task=own.task,
                written_as_feasible=own.as_feasible,
                feasible_votes=feasible,
                infeasible_votes=infeasible,
                verdict=feasible > infeasible,
                reward=max(feasible, infeasible) / self.settings.knowrl.judgments,
                perplexity=perplexity,
                filtered=reason,
            )
            candidates.append(candidate)
        return candidates

    def _rejection(self, written: Written, retained: Sequence[str], perplexity: float) -> str | None:
        if written.reply.cut_off:
            return "cut off"
        if reason := rejection(written.task, retained, self.settings.knowrl.similarity):
            return reason
        return "perplexity" if perplexity > self.perplexity_ceiling else None

    def _perplexities(self, tasks: Sequence[str]) -> list[float]:
        """Return each task's perplexity under the model as it was before training."""
        from foreknow.training.examples import completion, logprobs_by_example

        model = self.adapter.model
        queries = [model.with_replies(model.encode("Task:"), [f" {task}"]) for task in tasks]
        examples = [completion(query.tokens, query.options[0]) for query in queries]
        with self.adapter.switched_off():
            logprobs = logprobs_by_example(self._packed, examples, _PERPLEXITY_BATCH)
        return [float(np.exp(-own.mean())) for own in logprobs]

    def _reinforce(self, written: Sequence[Written], rewards: np.ndarray, rng: np.random.Generator) -> float:
        """Update the adapter, and return the KL to the untrained model, per token, before the update."""
        from foreknow.training.examples import completion
        from foreknow.training.reinforce import update

        knowrl = self.settings.knowrl
        examples = [completion(own.query.tokens, tuple(own.reply.tokens)) for own in written]
        if knowrl.shuffle_rewards:
            rewards = rng.permutation(rewards)
        return update(self.adapter, examples, rewards.tolist(), self.settings.training, knowrl.kl, knowrl.clip, rng)


def _feasible_share(votes: Votes) -> float | None:
    """Return the share of Feasible among the judgments that could be read."""
    feasible, infeasible = votes[:, FEASIBLE].sum(), votes[:, INFEASIBLE].sum()
    return float(feasible / (feasible + infeasible)) if feasible + infeasible else None
