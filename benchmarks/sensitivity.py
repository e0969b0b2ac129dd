"""The gradient at every layer and every token, beside a plain forward pass."""

import numpy as np
import torch
from harness import Record, arguments, measure
from workloads import DEFAULT, few_shot, model_source, padded

from foreknow import Model, read_items

OPTIONS = ["Yes", "No"]


@torch.no_grad()
def plain_forward(model: Model, texts: list[str]) -> None:
    model.module(**padded(model, texts), use_cache=False, logits_to_keep=1)


def main() -> None:
    args = arguments(__doc__, model=DEFAULT, items=4, questions=0, repeats=2)
    model = Model(model_source(args.model))
    texts = few_shot(model, args.items, "contract")
    if args.questions:  # One long prompt, whose blocks are computed twice to bound the memory.
        texts = [" ".join(item.question for item in read_items("mixed", limit=args.questions))]
    print(f"{np.mean([len(model.encode(text).tokens) for text in texts]):.0f} tokens a prompt")
    model.sensitivity(["Warm up."], OPTIONS)
    forward, gradient = Record(), Record()
    for _ in range(args.repeats):
        measure(lambda: plain_forward(model, texts), forward)
        measure(lambda: model.sensitivity(texts, OPTIONS, positions="all"), gradient)
    ratios = np.divide(gradient.seconds, forward.seconds)
    print(
        f"{gradient.median / forward.median:.2f} ({ratios.min():.2f}-{ratios.max():.2f}) times the forward pass's "
        f"{forward.median:.2f} s; {gradient.peak / 1e6:.0f} MB at peak against {forward.peak / 1e6:.0f}"
    )


if __name__ == "__main__":
    main()
