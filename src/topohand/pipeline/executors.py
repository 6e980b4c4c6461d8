"""Spreads jobs over this machine's cores, or over a Dask cluster. One crash costs one job."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from threading import Thread
from typing import TypeVar

from topohand.errors import InputError, needs_extra
from topohand.runtime.batching import usable_cores

Job = TypeVar("Job")
Outcomes = Iterator[tuple[Job, str | None]]
"""As they finish: each job, and what went wrong if anything did."""

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


def on_processes(
    work: Callable[[Job], str | None], jobs: Sequence[Job], workers: int | None
) -> Outcomes[Job]:
    """Each worker is a pool of its own, since a crash breaks every job in its pool."""
    os.environ.update(dict.fromkeys(_THREAD_LIMITS, "1"))
    waiting, running = list(reversed(jobs)), dict[Future, tuple[Job, ProcessPoolExecutor]]()
    idle = [_worker() for _ in range(min(workers or usable_cores(), len(jobs)))]
    try:
        while waiting or running:
            while waiting and idle:
                job, worker = waiting.pop(), idle.pop()
                running[worker.submit(work, job)] = job, worker
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, worker = running.pop(future)
                idle.append(
                    _worker() if isinstance(future.exception(), BrokenProcessPool) else worker
                )
                yield job, _fault(future)
    finally:
        for child in multiprocessing.active_children() if running else ():
            child.terminate()
        for worker in idle:
            worker.shutdown()


def on_cluster(
    work: Callable[[Job], str | None], jobs: Sequence[Job], address: str
) -> Outcomes[Job]:
    with needs_extra("dask"):
        from distributed import Client, as_completed
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{address}: no Dask scheduler answers ({error}); check the address"
        ) from error
    with client:
        futures = {client.submit(work, job, pure=False): job for job in jobs}
        for future in as_completed(futures):
            yield futures[future], _fault(future)


def _fault(future: Future) -> str | None:
    try:
        return future.result()
    except Exception as error:
        return f"its worker failed ({error!r})"


def _worker() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _serve_parent)


def _serve_parent() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it: the next run may write the same files."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=watch, daemon=True).start()
