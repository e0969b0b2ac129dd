"""Training an adapter on the lessons. A resumed run takes the same steps as an uninterrupted one."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch

from foreknow.config import TrainingConfig
from foreknow.experiments.teach.curve import WINDOW, correlations
from foreknow.experiments.teach.lessons import Lesson, Stage
from foreknow.experiments.teach.losses import lesson_loss, rehearsal_loss
from foreknow.experiments.teach.settings import TeachSettings
from foreknow.experiments.teach.targets import Targets
from foreknow.files import content_key
from foreknow.progress import progress
from foreknow.records import Row
from foreknow.runner import Study
from foreknow.training.accumulating import accumulate
from foreknow.training.lora import Adapter, adapted
from foreknow.training.packing import FrozenResiduals, PackedModel

CHECKPOINT_SECONDS = 30
_WARM_UP_STEPS = 8
_ADAM_BETAS = (0.9, 0.98)


class Teacher:
    """Gives the same lessons to one adapter after another. Finished training is read back, not repeated."""

    def __init__(self, study: Study[TeachSettings], stages: Sequence[Stage]) -> None:
        self._study, self._stages = study, stages
        self._frozen: FrozenResiduals | None = None
        self.logs: dict[str, list[Row]] = {}
        """For each adapter, a row for each step."""

    @contextmanager
    def taught(self, name: str, targets: Targets) -> Iterator[Adapter]:
        """Teach a new adapter these targets. The study's own model must not be called inside the block."""
        base, settings = self._study.model, self._study.settings
        training = TrainingConfig(**settings.training.model_dump())
        source = settings.teach.targets
        taught_values = targets.log_odds if source == "probe" else targets.success
        key = content_key(base.key, settings.training.model_dump(), settings.seed, source, taught_values.tolist())
        self.logs[name] = []
        with adapted(base, settings.model, training, settings.seed, revision=settings.revision) as adapter:
            for number, stage in enumerate(self._stages, 1):
                key = content_key(key, stage)
                checkpoint = self._study.run.parts.file("training", key, ".safetensors")
                log = self._train(adapter, stage, targets, checkpoint, f"{name}, stage {number}")
                self.logs[name] += [{"stage": number} | row for row in log]
            yield adapter

    def _train(self, adapter: Adapter, stage: Stage, targets: Targets, checkpoint: Path, label: str) -> list[Row]:
        adapter.restart(_ADAM_BETAS)
        log: list[Row] = adapter.restore(checkpoint) if checkpoint.exists() else []
        steps = len(stage.lessons)
        if len(log) == steps:
            return log

        self._frozen = self._frozen or FrozenResiduals(adapter.first_block)
        model = PackedModel(adapter.model, self._frozen)
        model.prepare([tokens for lesson in stage.lessons[len(log) :] for tokens in lesson.sequences])
        saved_at = time.monotonic()
        with progress(label, steps, len(log), "step") as bar:
            for step in range(len(log), steps):
                log.append(self._set_gradients(model, adapter, stage.lessons[step], targets))
                # The rate rises over the first steps, and falls to nothing over the second half.
                adapter.step(stage.learning_rate * min((step + 1) / _WARM_UP_STEPS, 1, 2 * (1 - step / steps)))
                is_last = step + 1 == steps
                if is_last or time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                    adapter.checkpoint(checkpoint, log, optimiser=not is_last)
                    saved_at = time.monotonic()
                bar.set_postfix_str(_describe(log[-WINDOW:]), refresh=False)
                bar.update()
        return log

    def _set_gradients(self, model: PackedModel, adapter: Adapter, lesson: Lesson, targets: Targets) -> Row:
        """Compute one step's gradients, and return its row of the log."""
        row: Row = {"probe": targets.log_odds[lesson.items].tolist()}

        def total_loss(_rows: slice) -> torch.Tensor:
            loss = lesson_loss(model, lesson, targets, self._study.settings.teach.targets)
            row.update(
                deciding_loss=loss.deciding.item(),
                stating_loss=loss.stating.item(),
                invalid_loss=loss.invalid.item(),
                accepting=loss.beliefs[:, 0].tolist(),
                swapped=loss.beliefs[:, 1].tolist(),
                stated=loss.stated.tolist(),
            )
            return loss.total + rehearsal_loss(model, adapter, lesson) if lesson.rehearsed else loss.total

        # The loss compares a step's items with each other, so the step is one row that cannot be cut.
        accumulate(adapter.model.network, [model.count_tokens(lesson.sequences)], total_loss, targets=1)
        return row


def _describe(steps: Sequence[Row]) -> str:
    loss = sum(step["deciding_loss"] for step in steps) / len(steps)
    known = [f"{name} {value:.2f}" for name, value in correlations(steps).items() if value is not None]
    return f"loss {loss:.2f}, r with the probe: {', '.join(known) or 'none yet'}"
