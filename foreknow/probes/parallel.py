"""Work on several layers at once."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from foreknow.progress import progress

T = TypeVar("T")
_VALUES_IN_FLIGHT = 2**27
"""Activations being fitted at one time. With the solver's copies this is about 2.5 GB, or 4 GB if items are few."""


def over_layers(work: Callable[[np.ndarray, int], T], x: Any, device: str, label: str | None) -> list[T]:
    """Call `work(x[:, k], k)` for each layer, and return the results in order.

    On a CPU there is a thread for each core, because NumPy spreads only matrix products over the cores by itself.
    With a `label`, a progress bar is shown under it.
    """
    items, layers, width = x.shape
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if (allowed := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        cores = max(1, min(cores, int(allowed)))
    threads = max(1, min(cores, layers, _VALUES_IN_FLIGHT // (items * width))) if device == "cpu" else 1
    found = []
    with (
        threadpool_limits(cores // threads, "blas"),
        ThreadPoolExecutor(threads) as pool,
        progress(label, layers, unit="layer") as bar,
    ):
        for result in pool.map(lambda layer: work(np.asarray(x[:, layer]), layer), range(layers)):
            found.append(result)
            bar.update()
    return found
