"""Use a run's direction in your own nnsight trace: python steer_with_nnsight.py RUN_FOLDER"""

import sys
from typing import Any

import torch
from nnsight import TransformersModel

from foreknow import Direction, Run


def steer(name: str, folder: str, prompt: str, dose: float) -> tuple[Any, torch.Tensor]:
    direction = Direction.load(folder)
    model = TransformersModel(name, task="text-generation", dtype=torch.float32, dispatch=True)
    with torch.no_grad(), model.trace(prompt):
        residual = model.model.layers[direction.layer].output
        residual[:, -1] += torch.from_numpy(direction.offset(dose)).to(residual)
        logprobs = model.output.logits[0, -1].log_softmax(-1).cpu().save()
    return model, logprobs


if __name__ == "__main__":
    model, logprobs = steer(Run(sys.argv[1]).manifest["model"]["name"], sys.argv[1], "Am I sure? I am", 4.0)
    print([model.tokenizer.decode(token) for token in logprobs.topk(5).indices])
