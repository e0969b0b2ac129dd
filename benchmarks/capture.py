"""Capture of all layers at the last token, beside lmprobe, nnsight and TransformerLens.

--prompts few-shot shares a prefix; --prompts mixed has none, and mixed lengths.
"""

from collections.abc import Callable
from functools import partial

import nnsight
import numpy as np
import torch
from harness import Record, arguments, best_setting, measure, race
from lmprobe.extraction import ActivationExtractor
from transformer_lens.model_bridge import TransformerBridge
from workloads import DEFAULT, few_shot, mixed_lengths, model_source, padded, relative_error, tolerance

from foreknow import Model

Peer = Callable[[list[str]], torch.Tensor]


def peers(model: Model, source: str) -> dict[str, Peer]:
    """Each takes one batch. None computes gradients or, where it can avoid them, logits or a cache."""
    traced = nnsight.TransformersModel(model.module, tokenizer=model.tokenizer, task="text-generation")
    bridge = TransformerBridge.boot_transformers(source, device=model.device, dtype=model.dtype)
    extractor = ActivationExtractor(source, str(model.device), layers="all", dtype=model.dtype)
    layers = list(range(model.n_layers))

    def with_nnsight(texts: list[str]) -> torch.Tensor:
        inputs, found = padded(model, texts, "right"), []
        rows, last = range(len(texts)), inputs["attention_mask"].sum(1) - 1
        # With padding on the right no mask is needed, which lets attention take its causal kernel.
        with traced.trace(input_ids=inputs["input_ids"], use_cache=False) as tracer:
            for block in traced.model.layers:
                found.append(block.output[rows, last])
            tracer.stop()
        return torch.stack(found, 1)

    def with_lens(texts: list[str]) -> torch.Tensor:
        inputs, found = padded(model, texts, "right"), []
        rows, last = range(len(texts)), inputs["attention_mask"].sum(1) - 1
        hooks = [(f"blocks.{k}.hook_resid_post", lambda x, hook: found.append(x[rows, last])) for k in layers]
        bridge.run_with_hooks(inputs["input_ids"], fwd_hooks=hooks, return_type=None, logits_to_keep=1)
        return torch.stack(found, 1)

    def with_lmprobe(texts: list[str]) -> torch.Tensor:
        values, mask = extractor.extract_batch(texts, layers)
        last = mask.cumsum(1).argmax(1)
        return values[range(len(texts)), last].unflatten(-1, (len(layers), -1))

    return {"nnsight": with_nnsight, "TransformerLens": with_lens, "lmprobe": with_lmprobe}


@torch.no_grad()
def batched(peer: Peer, texts: list[str], size: int, sort: bool = False) -> np.ndarray:
    order = np.argsort([len(text) for text in texts]) if sort else np.arange(len(texts))
    batches = [[texts[i] for i in order[start : start + size]] for start in range(0, len(texts), size)]
    return torch.cat([peer(batch).float().cpu() for batch in batches]).numpy()[np.argsort(order)]


def product_rate(model: Model) -> float:
    """The best rate, in FLOP/s, of one large product with the model's widest weight matrix."""
    weight = model.module.model.layers[0].mlp.up_proj.weight.detach()
    x = torch.randn(2048 if model.device.type == "cpu" else 32768, weight.shape[1]).to(weight)
    record = Record()
    for _ in range(5):
        measure(lambda: [torch.nn.functional.linear(x, weight).shape for _ in range(8)], record)
    return 8 * 2 * len(x) * weight.numel() / min(record.seconds)


def main() -> None:
    args = arguments(__doc__, model=DEFAULT, prompts="few-shot", items=48, repeats=3)
    source = model_source(args.model)
    model = Model(source)
    texts = few_shot(model, args.items) if args.prompts == "few-shot" else mixed_lengths(args.items)
    sizes = (1, 4, 12) if model.device.type == "cpu" else (16, 64, 256)
    contenders = {"foreknow": partial(model.capture, texts)}
    model.capture(texts[:2])
    for name, peer in peers(model, source).items():
        batched(peer, texts[:1], 1)
        size = best_setting(name, partial(batched, peer, texts[: sizes[-1]]), sizes)
        contenders[f"{name}, batch {size}"] = partial(batched, peer, texts, size)
        if name == "nnsight" and args.prompts == "mixed":
            contenders[f"nnsight, sorted by hand, batch {sizes[1]}"] = partial(batched, peer, texts, sizes[1], True)
    ours = race(contenders, args.repeats, relative_error, tolerance(model))["foreknow"]
    if args.prompts == "mixed":
        weights = sum(p.numel() for p in model.module.model.layers.parameters() if p.ndim == 2)
        tokens = int(padded(model, texts)["attention_mask"].sum())
        achieved, peak = 2 * weights * tokens / ours.median, product_rate(model)
        print(f"{tokens} tokens at {achieved / 1e9:.0f} GFLOP/s: {achieved / peak:.0%} of {peak / 1e9:.0f} GFLOP/s")


if __name__ == "__main__":
    main()
