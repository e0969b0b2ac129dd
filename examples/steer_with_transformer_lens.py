"""Use a run's direction in your own TransformerLens hook: python steer_with_transformer_lens.py RUN_FOLDER"""

import sys
from typing import Any

import torch
from transformer_lens.model_bridge import TransformerBridge

from foreknow import Direction, Run


def steer(name: str, folder: str, prompt: str, dose: float) -> tuple[Any, torch.Tensor]:
    direction = Direction.load(folder)
    # Leave compatibility mode off: it centres the weights, which changes the residual stream.
    model = TransformerBridge.boot_transformers(name, dtype=torch.float32)

    def add(residual: torch.Tensor, hook: Any) -> torch.Tensor:
        residual[:, -1] += torch.from_numpy(direction.offset(dose)).to(residual)
        return residual

    tokens = model.to_tokens(prompt, prepend_bos=False)
    with torch.no_grad():
        logits = model.run_with_hooks(tokens, fwd_hooks=[(f"blocks.{direction.layer}.hook_resid_post", add)])
    return model, logits[0, -1].log_softmax(-1).cpu()


if __name__ == "__main__":
    model, logprobs = steer(Run(sys.argv[1]).manifest["model"]["name"], sys.argv[1], "Am I sure? I am", 4.0)
    print([model.tokenizer.decode(token) for token in logprobs.topk(5).indices])
