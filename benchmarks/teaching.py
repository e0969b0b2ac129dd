"""Training steps of `teach` with and without the shortcuts, and how far their gradients lie apart."""

import numpy as np
import torch
from harness import arguments, race
from workloads import DEFAULT, model_source

from foreknow import Model
from foreknow.config import TrainingConfig
from foreknow.experiments.teach.lessons import LessonPlanner
from foreknow.experiments.teach.losses import lesson_loss
from foreknow.experiments.teach.pool import POOL_NAME, split_pool
from foreknow.experiments.teach.settings import TeachSettings
from foreknow.experiments.teach.targets import Targets
from foreknow.tasks.builtin import larger_draw
from foreknow.training.lora import adapted
from foreknow.training.packing import FrozenResiduals, PackedModel


def main() -> None:
    """Time the first steps. The frozen blocks' one pass, which a model shares with its twin, is not timed."""
    args = arguments(__doc__, model=DEFAULT, steps=2, repeats=1)
    base, settings = Model(model_source(args.model)), TeachSettings(task=POOL_NAME)
    items = split_pool(larger_draw(settings.seed), settings).taught
    first_stage, _ = LessonPlanner(base, settings, "short", items, ["?"] * len(items)).stages()
    lessons = first_stage.lessons[: args.steps]
    targets = Targets(np.random.default_rng(0).normal(size=len(items)), np.zeros(len(items)))

    with adapted(base, args.model, TrainingConfig(first_layer=0.5), seed=0) as adapter:
        weights = [weight for weight in adapter.model.module.parameters() if weight.requires_grad]
        prepared = PackedModel(adapter.model, FrozenResiduals(base.n_layers // 2))
        prepared.prepare([tokens for lesson in lessons for tokens in lesson.sequences])
        packed, padded = PackedModel(adapter.model), PackedModel(adapter.model)
        padded.packs = False

        def gradients(model: PackedModel) -> torch.Tensor:
            found = []
            for lesson in lessons:
                found += torch.autograd.grad(lesson_loss(model, lesson, targets, "probe").total, weights)
            return torch.cat([gradient.flatten() for gradient in found])

        contenders = {
            "packed, frozen blocks kept": lambda: gradients(prepared),
            "packed": lambda: gradients(packed),
            "padded batch": lambda: gradients(padded),
        }
        race(contenders, args.repeats, lambda ours, theirs: float((ours - theirs).norm() / theirs.norm()), 1e-2)


if __name__ == "__main__":
    main()
