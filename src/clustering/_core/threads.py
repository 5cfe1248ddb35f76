"""The thread pool, which takes over the threads that BLAS is allowed.

A public call opens `thread_pool`, and within it `parallel_map` runs one task for each block. BLAS
is held to one thread meanwhile, so that the two kinds of threads do not compete for the cores.
"""

from __future__ import annotations

import itertools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from clustering._core.types import T

# What limits a BLAS that threadpoolctl cannot see, such as Apple's. joblib sets both in workers.
LIMIT_VARIABLES = ("OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")

# The workers and their number. They see the default here, so nested maps run serially.
_workers: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("workers", default=None)
# Makes reading BLAS's setting and changing it one step.
_setting = threading.Lock()
# The limits that open pools have put on BLAS, each with its thread.
_limits: dict[Any, int] = {}


@contextmanager
def thread_pool(limit: int | None = None) -> Iterator[None]:
    """Let `parallel_map` use as many threads as BLAS may, up to `limit`, and BLAS itself one."""
    with ExitStack() as stack:
        allowed = _take_threads_of_blas(stack)
        if count := min(allowed, limit or allowed) - 1:
            # Some BLAS builds have a setting for each thread, so each worker lowers its own.
            lower = partial(_libraries("blas").limit, limits=1)
            executor = stack.enter_context(ThreadPoolExecutor(count, initializer=lower))
            stack.callback(_workers.reset, _workers.set((executor, count)))
        yield


def parallel_map(function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    """Return `function` of each item, in order; in parallel if a `thread_pool` is open.

    The caller works too, and all threads draw from one counter. That wakes each worker once, where
    a future for each item would cost as much as a short item.
    """
    workers = _workers.get()
    if workers is None or len(items) < 2:
        return [function(item) for item in items]
    executor, count = workers
    positions, has_ended = itertools.count(), threading.Event()
    results: dict[int, T] = {}

    def work() -> None:
        try:
            while not has_ended.is_set() and (position := next(positions)) < len(items):
                results[position] = function(items[position])
        finally:
            has_ended.set()  # After an error or Ctrl-C, the other threads start nothing new.

    futures = [executor.submit(work) for _ in range(min(count, len(items) - 1))]
    work()
    for future in futures:
        if not future.cancel():
            future.result()
    return [results[position] for position in range(len(items))]


class OrderedSum:
    """A sum whose terms come from threads. They are added in order, but as soon as they can be.

    So the rounding does not depend on the threads, and few large terms are held at once.
    """

    def __init__(self) -> None:
        self.value: Any = None
        self._waiting: dict[int, Any] = {}
        self._n_added, self._lock = 0, threading.Lock()

    def add(self, position: int, term: Any) -> None:
        with self._lock:
            self._waiting[position] = term
            while self._n_added in self._waiting:
                term = self._waiting.pop(self._n_added)
                self.value = self.value + term if self._n_added else term
                self._n_added += 1


def allowed_threads() -> int:
    """The number of threads that BLAS may use now; if it cannot be asked, that OpenMP may."""
    if counts := _thread_counts("blas"):
        return min(counts)
    # A variable may hold a list, with a number for each level of nesting.
    settings = [os.environ.get(name, "").partition(",")[0].strip() for name in LIMIT_VARIABLES]
    limits = [int(setting) for setting in settings if setting.isdecimal() and int(setting)]
    return min([cpu_count(), *_thread_counts("openmp"), *limits])


@cache
def _libraries(api: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=api)


def _thread_counts(api: str) -> list[int]:
    return [library.num_threads for library in _libraries(api).lib_controllers]


def _take_threads_of_blas(stack: ExitStack) -> int:
    """Hold BLAS to one thread until `stack` closes, and return the number that we may use instead.

    Some BLAS builds have one setting for the process. A call that overlaps another then finds it
    at 1, runs serially and leaves it alone: to restore that 1 later would make it last for good.
    threadpoolctl may also ignore us, because another thread has set a limit. BLAS then keeps its
    threads, and we add none.
    """
    with _setting:
        allowed = allowed_threads()
        if allowed <= 1:
            return allowed
        limit = _libraries("blas").limit(limits=1)
        _limits[limit] = threading.get_ident()
        stack.callback(_lift, limit)
        return allowed if max(_thread_counts("blas"), default=1) == 1 else 1


def _lift(limit: Any) -> None:
    # Leaving the limit's context restores BLAS, and lets other threads set it again.
    with _setting, limit:
        del _limits[limit]


def _after_fork() -> None:
    """In a child, lift the limits of the threads that did not come along."""
    _setting.release()
    _workers.set(None)
    for limit, thread in list(_limits.items()):
        if thread != threading.get_ident():
            _lift(limit)


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(
        before=_setting.acquire, after_in_parent=_setting.release, after_in_child=_after_fork
    )
