"""What the hardware at hand can do."""

from typing import Literal

import torch

from topohand.errors import InputError


def uses_cuda(device: Literal["auto", "cpu", "cuda"]) -> bool:
    available = device != "cpu" and torch.cuda.is_available()
    if device == "cuda" and not available:
        raise InputError("device cuda: torch finds no CUDA GPU here; use the device cpu")
    return available


def has_fast_bfloat16(device: torch.device) -> bool:
    """Never a CPU: even with instructions for it, the colour estimator trains slower in it."""
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
