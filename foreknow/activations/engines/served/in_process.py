"""Has tokens written by a vLLM that runs in this process, beside the torch model."""

import json
import os
from collections.abc import Sequence
from functools import lru_cache
from threading import Lock
from typing import Any

import torch

from foreknow.activations.engines.adapters import is_adapter
from foreknow.activations.engines.fingerprint import hash_network
from foreknow.activations.engines.network import Network
from foreknow.activations.engines.served.writer import Ask, Receive, Written
from foreknow.config import ServerConfig
from foreknow.errors import ForeknowError, first_line, import_extra
from foreknow.records import Row

_ENVIRONMENT = {
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",  # A process of its own would run the user's script a second time.
    "VLLM_LOGGING_STREAM": "ext://sys.stderr",
    "VLLM_NO_USAGE_STATS": "1",
}
_SHARE_OF_FREE_MEMORY = 0.7
"""What vLLM takes of the card once the torch model is on it. The rest is for torch's batches."""
_TURN = Lock()


class InProcessWriter:
    """A `Writer` that loads the model a second time, into vLLM."""

    def __init__(self, settings: ServerConfig, network: Network) -> None:
        model = settings.model or network.name
        if is_adapter(model):
            raise ForeknowError(
                f"{model} is an adapter, and --server vllm loads only whole models. Start `vllm serve` with "
                "--enable-lora and --lora-modules, and give its URL."
            )
        for name, value in _ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        self._vllm = import_extra("vllm", "vllm")
        arguments: Row = {
            "model": model,
            "revision": None if settings.model else network.commit,
            "dtype": str(network.dtype).removeprefix("torch."),
            "max_model_len": -1,  # As long as fits.
        }
        arguments |= settings.vllm
        self.name = f"{model} in vLLM {self._vllm.__version__}"
        self.key: Row = {"vllm": self._vllm.__version__} | arguments
        self._llm = _started(json.dumps(arguments), hash_network(network).exact)

    def write(self, asks: Sequence[Ask], receive: Receive) -> None:
        """Hand vLLM all the requests at once, and then all those that follow from them."""
        waiting = dict(enumerate(asks))
        while waiting:
            rows, written = list(waiting), self._generate(list(waiting.values()))
            following = {row: receive(row, own) for row, own in zip(rows, written, strict=True)}
            waiting = {row: ask for row, ask in following.items() if ask is not None}

    def _generate(self, asks: list[Ask]) -> list[Written]:
        prompts = [{"prompt_token_ids": list(ask.tokens)} for ask in asks]
        sampling = [
            self._vllm.SamplingParams(
                max_tokens=ask.most,
                temperature=ask.temperature,
                seed=ask.seed,
                stop_token_ids=ask.end_tokens,
                logprobs=0,
            )
            for ask in asks
        ]
        try:
            with _TURN:
                outputs = self._llm.generate(prompts, sampling, use_tqdm=False)
        except Exception as error:  # vLLM has errors of many kinds.
            raise ForeknowError(f"vLLM failed: {first_line(error)}. Check the arguments under server.vllm.") from error
        return [_read(output.outputs[0]) for output in outputs]


@lru_cache(maxsize=1)
def _started(arguments_as_json: str, _weights_hash: str) -> Any:
    """Start vLLM, or return the one that was last started for the same model, as it is slow to start."""
    arguments = json.loads(arguments_as_json)
    if torch.cuda.is_available():
        free, total = torch.cuda.mem_get_info(0)
        arguments.setdefault("gpu_memory_utilization", _SHARE_OF_FREE_MEMORY * free / total)
    try:
        return import_extra("vllm", "vllm").LLM(**arguments)
    except Exception as error:  # vLLM has errors of many kinds.
        raise ForeknowError(
            f"vLLM could not load {arguments['model']}: {first_line(error)}. Check the arguments under server.vllm, "
            "or start `vllm serve` on another card and give its URL."
        ) from error


def _read(answer: Any) -> Written:
    if answer.finish_reason not in ("stop", "length"):
        raise ForeknowError(f"vLLM ended an answer with the reason {answer.finish_reason!r}. Check its log.")
    tokens = list(answer.token_ids)
    return Written(
        tokens, [step[token].logprob for token, step in zip(tokens, answer.logprobs, strict=True)], answer.text
    )
