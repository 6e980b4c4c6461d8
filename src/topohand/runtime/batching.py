"""Threads for work that is independent: the stills of a folder, or the hands of a frame.

Each thread runs the ordinary search, which calls a network on one image at a time. A GPU wants
batches, so there calls are held back: once every thread is blocked on a network, their inputs run
together.
"""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import islice
from threading import RLock
from typing import TypeVar

import numpy as np

from topohand.runtime.networks import Backend

Item = TypeVar("Item")
Result = TypeVar("Result")
BatchBackend = Callable[[np.ndarray], dict[str, np.ndarray]]
"""A `Backend` whose image and outputs all have a batch axis."""


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


class BatchingPool:
    """Its threads start when first needed, and end when it is garbage-collected."""

    def __init__(self, size: int) -> None:
        self._size, self._busy, self._lock = size, 0, RLock()
        self._waiting = defaultdict[tuple, list[tuple[np.ndarray, Future]]](list)
        self._executors: dict[int, ThreadPoolExecutor] = {}
        """By process id, since threads do not survive a fork."""

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """In order, and no more than the pool's size ahead. A failure comes in its turn."""
        if self._size == 1:
            yield from map(work, items)
            return
        remaining, jobs = iter(items), deque[Future]()
        executor = self._executor()
        try:
            while True:
                # This thread counts as busy while it submits, or the first job would run alone.
                self._count(1)
                try:
                    for item in islice(remaining, self._size - len(jobs)):
                        self._count(1)
                        jobs.append(job := executor.submit(work, item))
                        job.add_done_callback(lambda _: self._count(-1))
                except Exception as error:
                    jobs.append(Future())
                    jobs[-1].set_exception(error)
                    remaining = iter(())
                finally:
                    self._count(-1)
                if not jobs:
                    return
                yield jobs.popleft().result()
        finally:
            wait(jobs)

    def batching(self, backend: BatchBackend) -> Backend:
        def run(image: np.ndarray) -> dict[str, np.ndarray]:
            answer: Future = Future()
            with self._lock:
                self._waiting[backend, image.shape].append((image, answer))
                self._count(-1)
            return answer.result()

        return run

    def _executor(self) -> ThreadPoolExecutor:
        if (process := os.getpid()) not in self._executors:
            # A queued job counts as busy, and would hold up a batch for ever. So there are threads
            # to spare, for a caller who tracks a frame in the middle of a folder of stills.
            self._executors[process] = ThreadPoolExecutor(2 * self._size, "topohand")
        return self._executors[process]

    def _count(self, change: int) -> None:
        """Count the threads that are not blocked, and run the waiting calls once there is none."""
        with self._lock:
            self._busy += change
            if self._busy <= 0:
                while self._waiting:
                    (backend, _), calls = self._waiting.popitem()
                    self._busy += len(calls)
                    _answer(backend, calls)


def _answer(backend: BatchBackend, calls: list[tuple[np.ndarray, Future]]) -> None:
    images, answers = zip(*calls, strict=True)
    try:
        outputs = backend(np.stack(images))
    except BaseException as error:
        # Even Ctrl-C: a thread left without an answer would keep the program from ending.
        for answer in answers:
            answer.set_exception(error)
    else:
        for row, answer in enumerate(answers):
            answer.set_result({name: values[row] for name, values in outputs.items()})
