"""The processes that share one run under `torchrun`; without it, a process group of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, distributed

from topohand.errors import InputError


@dataclass(frozen=True)
class ProcessGroup:
    rank: int
    size: int
    device: torch.device

    @property
    def is_main(self) -> bool:
        """Only the main process writes files and shows progress."""
        return self.rank == 0

    def all_reduce_mean(self, tensors: list[Tensor]) -> None:
        """Replace each tensor by its mean over the process group."""
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            distributed.all_reduce(flat)
            means = (flat / self.size).split([tensor.numel() for tensor in tensors])
            for tensor, mean in zip(tensors, means, strict=True):
                tensor.copy_(mean.view(tensor.shape))


@contextmanager
def init_distributed(cuda: bool) -> Iterator[ProcessGroup]:
    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if cuda else "cpu")
    if not distributed.is_torchelastic_launched():
        yield ProcessGroup(0, 1, device)
        return
    if cuda:
        if device.index >= (count := torch.cuda.device_count()):
            raise InputError(f"there are {count} GPUs here; give torchrun --nproc-per-node gpu")
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if cuda else "gloo", device_id=device if cuda else None)
    try:
        yield ProcessGroup(distributed.get_rank(), distributed.get_world_size(), device)
    finally:
        distributed.destroy_process_group()
