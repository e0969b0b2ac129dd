"""Answers, log-probabilities and capture, beside batched `generate` with hidden states."""

from functools import partial

import numpy as np
import torch
from harness import arguments, best_setting, race
from workloads import DEFAULT, few_shot, model_source, padded, relative_error, tolerance

from foreknow import Model

Answer = tuple[list[int], float, np.ndarray]
NEW_TOKENS = 24


def with_foreknow(model: Model, texts: list[str]) -> list[Answer]:
    replies = model.generate(texts, NEW_TOKENS, layers=range(model.n_layers))
    # `generate` gives its last hidden state after the final norm, so that one is left out of the check.
    return [(reply.tokens, sum(reply.logprobs), reply.residuals[:-1]) for reply in replies]


@torch.no_grad()
def with_generate(model: Model, texts: list[str], size: int) -> list[Answer]:
    order, found = sorted(range(len(texts)), key=lambda i: len(texts[i])), {}
    options = {"output_hidden_states": True, "output_logits": True, "return_dict_in_generate": True}
    ends = model.network.end_tokens
    for rows in (order[start : start + size] for start in range(0, len(texts), size)):
        inputs = padded(model, [texts[row] for row in rows])
        output = model.module.generate(**inputs, max_new_tokens=NEW_TOKENS, do_sample=False, **options)
        new = output.sequences[:, inputs["input_ids"].shape[1] :]
        logprobs = torch.stack(output.logits, 1).float().log_softmax(-1).gather(2, new[..., None])[..., 0].cpu()
        hidden = torch.stack([layer[:, -1] for layer in output.hidden_states[0][1:-1]], 1).float().cpu().numpy()
        for i, (row, tokens) in enumerate(zip(rows, new.tolist(), strict=True)):
            length = next((n + 1 for n, token in enumerate(tokens) if token in ends), len(tokens))
            found[row] = tokens[:length], float(logprobs[i, :length].sum()), hidden[i]
    return [found[row] for row in range(len(texts))]


def distance(exact: bool, ours: list[Answer], theirs: list[Answer]) -> float:
    """In half precision a near tie can fall either way, so there only equal answers' scores are compared."""
    pairs = list(zip(ours, theirs, strict=True))
    scores = [abs(a[1] - b[1]) / max(1, abs(b[1])) if a[0] == b[0] else float(exact) for a, b in pairs]
    return max(*scores, *(relative_error(a[2], b[2]) for a, b in pairs))


def main() -> None:
    args = arguments(__doc__, model=DEFAULT, items=64, repeats=3)
    model = Model(model_source(args.model))
    texts = few_shot(model, args.items)
    with_foreknow(model, texts[:2])
    sizes = (8, 32) if model.device.type == "cpu" else (32, 128, 256)
    size = best_setting("generate", partial(with_generate, model, texts[: sizes[-1]]), sizes)
    contenders = {
        "foreknow": partial(with_foreknow, model, texts),
        f"generate, sorted, batch {size}": partial(with_generate, model, texts, size),
    }
    race(contenders, args.repeats, partial(distance, model.dtype == torch.float32), tolerance(model))


if __name__ == "__main__":
    main()
