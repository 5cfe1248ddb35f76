"""A fork while another thread is at work. Outside test_threads.py, which holds a limit on BLAS."""

import multiprocessing
import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from clustering import KMeans
from clustering._core import threads as threads
from tests.support import B_LABELS, B, assert_same_partition

HELD = {"a pool": threads.thread_pool, "the lock": lambda: threads._setting}


def work_in_the_child():
    assert_same_partition(KMeans(3, random_state=0).fit(B).predict(B), B_LABELS)
    assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} == {3}


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("held", HELD)
def test_a_forked_child_works_with_all_the_threads_of_blas(held):
    has_begun, has_forked = threading.Event(), threading.Event()

    def hold():
        with threadpool_limits(3, "blas"):
            with HELD[held]():
                has_begun.set()
                has_forked.wait(0.3)  # A fork waits for the lock.
            has_forked.wait()

    other = threading.Thread(target=hold)
    child = multiprocessing.get_context("fork").Process(target=work_in_the_child)
    other.start()
    has_begun.wait()
    child.start()
    has_forked.set()
    other.join()
    child.join(30)
    exit_code = child.exitcode
    child.kill()
    assert exit_code == 0
