import gc
import multiprocessing
import subprocess
import sys
from itertools import count
from threading import Barrier, current_thread

import numpy as np
import pytest
from PIL import Image

from tests.support import staging
from topohand import HandTracker, InputError
from topohand.runtime.batching import BatchingPool


def doubler(sizes):
    def backend(batch):
        sizes.append(len(batch))
        return {"twice": 2 * batch}

    return backend


def test_jobs_run_at_once_and_answer_in_order():
    together = Barrier(3, timeout=20)
    assert list(BatchingPool(3).map(lambda x: (together.wait(), -x)[1], range(3))) == [0, -1, -2]


def test_threads_are_kept_between_calls_and_end_with_the_pool():
    pool = BatchingPool(2)
    threads = {x for _ in range(50) for x in pool.map(lambda _: current_thread(), range(2))}
    assert len(threads) <= 4
    del pool
    gc.collect()
    for thread in threads:
        thread.join(20)
        assert not thread.is_alive()


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_used_pool_works_after_a_fork():
    pool = BatchingPool(2)
    assert sum(pool.map(abs, range(4))) == 6
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(sum(pool.map(abs, range(4)))), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 6


def test_it_reads_no_further_ahead_than_its_size():
    numbers = count()
    results = BatchingPool(4).map(str, numbers)
    assert next(results) == "0"
    assert next(numbers) == 4


@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize("in_reading", [True, False])
def test_a_failure_comes_after_the_results_before_it(size, in_reading):
    def check(x):
        return 1 // (2 - x)

    work, items = (int, map(check, range(9))) if in_reading else (check, range(9))
    results = BatchingPool(size).map(work, items)
    assert [next(results), next(results)] == [0, 1]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_calls_of_one_shape_become_one_batch_for_as_long_as_each_job_goes_on():
    def job(rounds):
        value = np.ones(2)
        for _ in range(rounds):
            value = run(value)["twice"]
        return value[0]

    pool, sizes = BatchingPool(4), []
    run = pool.batching(doubler(sizes))
    assert list(pool.map(job, [3, 1, 2, 3])) == [8, 2, 4, 8]
    assert sizes == [4, 3, 2]
    assert job(1) == 2


def test_many_jobs_of_mixed_shapes_each_get_their_own_answer():
    pool, sizes = BatchingPool(5), []
    run = pool.batching(doubler(sizes))
    totals = pool.map(lambda x: run(np.full(1 + x % 2, x))["twice"].sum(), range(300))
    assert list(totals) == [2 * x * (1 + x % 2) for x in range(300)]
    assert max(sizes) > 1


def test_a_failed_batch_fails_its_jobs_and_leaves_the_pool_usable():
    pool = BatchingPool(2)
    broken, run = pool.batching(lambda batch: 1 / 0), pool.batching(doubler([]))
    with pytest.raises(ZeroDivisionError):
        list(pool.map(broken, np.ones((5, 1))))
    assert [x["twice"][0] for x in pool.map(run, np.ones((3, 1)))] == [2, 2, 2]


def test_a_program_that_stops_reading_can_end():
    script = """
import numpy as np
from topohand.runtime.batching import BatchingPool
pool = BatchingPool(4)
results = pool.map(pool.batching(lambda batch: {"same": batch}), np.ones((99, 1)))
next(results)
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 0


def test_threads_change_no_result(tmp_path):
    for index in range(5):
        pair = [staging.hand((x + 0.005 * index, 0.08, 0.6), left=x > 0) for x in (-0.13, 0.13)]
        Image.fromarray(staging.millimetres(*pair)).save(tmp_path / f"{index}.png")

    def joints(threads):
        tracker = HandTracker(staging.CAMERA, threads=threads)
        stills = [row.hands for row in tracker.predict(tmp_path)]
        clip = [tracker.track(depth=np.array(Image.open(x))) for x in sorted(tmp_path.iterdir())]
        return np.array([[hand.joints for hand in hands] for hands in stills + clip])

    alone = joints(1)
    assert alone.shape == (10, 2, 21, 3)
    np.testing.assert_array_equal(joints(3), alone)


def test_no_threads_are_refused():
    with pytest.raises(InputError, match="threads"):
        HandTracker(threads=0)
