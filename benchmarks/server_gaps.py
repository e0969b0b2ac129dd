"""How far llama.cpp's log-probabilities lie from torch's: with rounding, with quantisation, and for another model.

python benchmarks/server_gaps.py http://localhost:8080/v1 ...

Each URL is a server of SmolLM2-135M-Instruct, in any number format. The first is also set against other local models.
"""

import sys

import numpy as np

from foreknow import Model
from foreknow.activations.engines.served.agreement import gaps_to, written_samples
from foreknow.activations.engines.served.remote import RemoteWriter
from foreknow.config import ServerConfig

SERVED = "HuggingFaceTB/SmolLM2-135M-Instruct"
OTHERS = [
    (SERVED, "float16"),
    (SERVED, "bfloat16"),
    ("HuggingFaceTB/SmolLM2-135M", "float32"),
    ("HuggingFaceTB/SmolLM2-360M-Instruct", "float32"),
]


def show(server: str, local: str, gaps: np.ndarray) -> None:
    print(f"{server} against {local}: mean {gaps.mean():.3f}, most {gaps.max():.2f}, {len(gaps)} tokens", flush=True)


def main() -> None:
    network = Model(SERVED, dtype="float32").network
    writers = [RemoteWriter(ServerConfig(url=url), SERVED) for url in sys.argv[1:]]
    samples = [written_samples(network, writer) for writer in writers]
    for writer, own in zip(writers, samples, strict=True):
        show(writer.name, f"{SERVED} in float32", gaps_to(network, own))
    for name, dtype in OTHERS:
        show(writers[0].name, f"{name} in {dtype}", gaps_to(Model(name, dtype=dtype).network, samples[0]))


if __name__ == "__main__":
    main()
