"""Choosing a device and a dtype."""

import torch

from foreknow.errors import ForeknowError, first_line, suggest

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
FOUR_BITS = "4bit"
"""The dtype setting that keeps linear layers in 4 bits, and computes in the dtype that `auto` gives."""


def choose_device(name: str) -> torch.device:
    """Turn a device's name, or `auto`, into a device that works on this machine."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ForeknowError(
            f"The device {name!r} cannot be used here ({first_line(error)}). Use --device auto or cpu."
        ) from error
    return device


def choose_dtype(name: str, device: torch.device) -> torch.dtype:
    """Return the dtype to compute in. `auto` follows the device, and never the checkpoint."""
    if name in ("auto", FOUR_BITS):
        fast = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if fast else torch.float32
    if name not in DTYPES:
        raise ForeknowError(f"Unknown dtype {name!r}. {suggest(name, [*DTYPES, FOUR_BITS])}")
    return DTYPES[name]


def slow_dtype_notice(dtype: torch.dtype, device: torch.device) -> str | None:
    """Return a sentence if the CPU would have to emulate this 16-bit dtype, and otherwise None."""
    if device.type != "cpu" or dtype.itemsize != 2 or _cpu_has_instructions(dtype):
        return None
    name = str(dtype).removeprefix("torch.")
    return (
        f"This CPU has no {name} instructions, so {name} is several times slower than float32. "
        "Use --dtype float32 if the model fits in memory."
    )


def _cpu_has_instructions(dtype: torch.dtype) -> bool:
    features = torch.cpu.get_capabilities()
    if dtype == torch.bfloat16:
        return any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    return any(features.get(name) for name in ("avx512_fp16", "amx_fp16", "fp16_arith"))
