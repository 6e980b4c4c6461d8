"""The GPU backend: half precision, CUDA graphs and, on request, `torch.compile`.

The networks are so small that launching their kernels takes longer than running them. A CUDA graph
launches them all at once, for one shape of input.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from topohand.errors import InputError
from topohand.nn.registry import named_outputs, rebuild
from topohand.runtime.batching import BatchBackend
from topohand.runtime.card import OBJECT_ESTIMATOR
from topohand.runtime.networks import Network
from topohand.tracker import Device

_CALLS_BEFORE_CAPTURE, _MOST_GRAPHS = 3, 16
"""A folder of photos may show the detector a new shape each time, and every graph holds memory."""
_BATCH_GROWTH = 4
"""Batches are padded to a power of this, so that a few graphs serve them all."""


@dataclass(frozen=True)
class _Capture:
    graph: torch.cuda.CUDAGraph
    images: Tensor
    outputs: dict[str, Tensor]


class Accelerated:
    """Takes `network` over. On another device than CUDA it does the same sums, without graphs."""

    def __init__(self, network: nn.Module, device: str, half: bool, compiled: bool) -> None:
        for layer in network.modules():
            if half and isinstance(layer, nn.Linear | nn.Conv2d):
                layer.half()
        network.eval().requires_grad_(False).to(device)
        network.to(memory_format=torch.channels_last)
        self._network = torch.compile(network) if compiled else network
        self._device, self._half = torch.device(device), half
        self._calls, self._captures = Counter[torch.Size](), dict[torch.Size, _Capture]()

    def __call__(self, images: Tensor) -> dict[str, Tensor]:
        """The next call may overwrite the outputs."""
        shape = images.shape
        if shape not in self._captures:
            images = images.to(self._device)
            if not self._deserves_graph(shape):
                return self._forward(images)
            self._captures[shape] = self._capture(images.clone())
        capture = self._captures[shape]
        capture.images.copy_(images)
        capture.graph.replay()
        return capture.outputs

    def on_arrays(self, images: np.ndarray) -> dict[str, np.ndarray]:
        count, size = len(images), 1
        while size < count:
            size *= _BATCH_GROWTH
        outputs = self(torch.from_numpy(np.resize(images, (size, *images.shape[1:]))))
        copies = {name: x[:count].to("cpu", non_blocking=True) for name, x in outputs.items()}
        if self._device.type == "cuda":
            torch.cuda.current_stream().synchronize()
        return {name: values.numpy() for name, values in copies.items()}

    def _deserves_graph(self, shape: torch.Size) -> bool:
        self._calls[shape] += 1
        has_room = self._device.type == "cuda" and len(self._captures) < _MOST_GRAPHS
        return has_room and self._calls[shape] > _CALLS_BEFORE_CAPTURE

    def _capture(self, images: Tensor) -> _Capture:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        # Libraries set up each new stream on first use, which a capture does not allow.
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            self._forward(images)
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            return _Capture(graph, images, self._forward(images))

    def _forward(self, images: Tensor) -> dict[str, Tensor]:
        with (
            torch.no_grad(),
            # Its cache would free tensors that a graph still reads.
            torch.autocast(self._device.type, torch.half, self._half, cache_enabled=False),
            # TensorFloat-32, the default for convolutions, is as coarse as half precision.
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
        ):
            return named_outputs(self._network(images))


def accelerate(network: Network, device: str, compiled: bool = False) -> BatchBackend:
    card = network.card
    # Each crop is placed by the previous output, so fp16 error compounds to millimetres. Only a
    # network whose output places no further crop may use half precision.
    places_crops = card.is_detector or (card.role != OBJECT_ESTIMATOR and card.traits.confidence)
    return Accelerated(rebuild(network), device, not places_crops, compiled).on_arrays


def uses_cuda(device: Device) -> bool:
    available = device != "cpu" and torch.cuda.is_available()
    if device == "cuda" and not available:
        raise InputError("device cuda: torch finds no CUDA GPU here; use the device cpu")
    return available


def has_fast_bfloat16(device: torch.device) -> bool:
    """Never a CPU: even with instructions for it, the colour estimator trains slower in it."""
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
