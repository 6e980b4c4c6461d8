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
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
