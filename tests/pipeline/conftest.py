from concurrent.futures import ThreadPoolExecutor

import pytest


@pytest.fixture
def in_this_process(tmp_path, monkeypatch):
    """Runs a batch in `tmp_path` on a thread, which starts sooner than a worker."""

    def in_turn(work, jobs, workers):
        with ThreadPoolExecutor(1) as pool:
            futures = [pool.submit(work, job) for job in jobs]
        yield from zip(jobs, (x.exception() or x.result() for x in futures), strict=True)

    monkeypatch.setattr("topohand.pipeline.batch.on_processes", in_turn)
    monkeypatch.chdir(tmp_path)
