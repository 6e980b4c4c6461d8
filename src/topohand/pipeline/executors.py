"""Spreads jobs over this machine's cores, or over a Dask cluster. One crash costs one job."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from threading import Thread
from typing import TypeVar

from topohand.errors import InputError, needs_extra
from topohand.runtime.batching import usable_cores

Job = TypeVar("Job")
Result = TypeVar("Result")
Outcomes = Generator[tuple[Job, Result | Exception], None, None]
"""As they finish: each job, with what it returned or raised."""

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


def on_processes(
    work: Callable[[Job], Result], jobs: Sequence[Job], workers: int | None
) -> Outcomes[Job, Result]:
    """Each worker is a pool of its own, since a crash breaks every job in its pool."""
    others = set(multiprocessing.active_children())
    waiting, running = list(reversed(jobs)), dict[Future, tuple[Job, ProcessPoolExecutor]]()
    idle = [_worker() for _ in range(min(workers or usable_cores(), len(jobs)))]
    try:
        while waiting or running:
            while waiting and idle:
                job, worker = waiting.pop(), idle.pop()
                with _one_thread_each():
                    running[worker.submit(work, job)] = job, worker
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, worker = running.pop(future)
                idle.append(
                    _worker() if isinstance(future.exception(), BrokenProcessPool) else worker
                )
                yield job, _outcome(future)
    finally:
        for child in set(multiprocessing.active_children()) - others if running else ():
            child.terminate()
        for worker in idle:
            worker.shutdown()


def on_cluster(
    work: Callable[[Job], Result], jobs: Sequence[Job], address: str
) -> Outcomes[Job, Result]:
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
            yield futures[future], _outcome(future)


def _outcome(future: Future[Result]) -> Result | Exception:
    try:
        return future.result()
    except Exception as error:
        return error


@contextmanager
def _one_thread_each() -> Iterator[None]:
    """For the processes that start in the block, which copy the environment."""
    usual = {name: os.environ[name] for name in _THREAD_LIMITS if name in os.environ}
    os.environ.update(dict.fromkeys(_THREAD_LIMITS, "1"))
    try:
        yield
    finally:
        for name in _THREAD_LIMITS:
            del os.environ[name]
        os.environ.update(usual)


def _worker() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _serve_parent)


def _serve_parent() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=watch, daemon=True).start()
