"""The thread pool, which takes over the threads that BLAS is allowed."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# The helpers and their number. They see the default here, so nested maps run serially.
_helpers: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("helpers", default=None)


@cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


class _BlasLoan:
    """Holds BLAS to one thread from the first borrower's entry to the last one's exit.

    The setting is global to the process. If overlapping fits each saved and restored it, the
    later one would save the earlier one's limit, and restore that for good.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._borrowers: set[object] = set()
        self._saved: list[int] = []

    def borrow(self, borrower: object) -> int:
        """Return the number of threads that BLAS was allowed."""
        with self._lock:
            if not self._borrowers:
                self._saved = [library.num_threads for library in _blas_libraries()]
            self._borrowers.add(borrower)
            for library in _blas_libraries():
                library.set_num_threads(1)
            return min(self._saved or [cpu_count()])

    def give_back(self, borrower: object) -> None:
        with self._lock:
            if self._borrowers == {borrower}:
                for library, count in zip(_blas_libraries(), self._saved, strict=True):
                    library.set_num_threads(count)
            self._borrowers.discard(borrower)


_loan = _BlasLoan()


@contextmanager
def thread_pool(limit: int | None = None) -> Iterator[None]:
    """Let `parallel_map` use as many threads as BLAS may, up to `limit`, and BLAS itself one."""
    borrower = object()
    outer = _helpers.get()
    try:
        allowed = _loan.borrow(borrower)
        count = min(allowed, limit or allowed) - 1
        with ThreadPoolExecutor(max(count, 1)) as executor:
            _helpers.set((executor, count))
            yield
    finally:
        _helpers.set(outer)
        _loan.give_back(borrower)


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return `function` of each item, in order; in parallel if a `thread_pool` is open.

    The caller works too, and all threads draw from one queue. That wakes each helper once, where
    a future for each item would cost as much as a short item.
    """
    helpers = _helpers.get()
    if helpers is None or len(items) < 2:
        return [function(item) for item in items]
    executor, count = helpers
    queue = list(enumerate(items))[::-1]
    results: dict[int, Result] = {}

    def work() -> None:
        try:
            while True:
                try:
                    position, item = queue.pop()
                except IndexError:
                    return
                results[position] = function(item)
        finally:
            queue.clear()  # After an error or Ctrl-C, the other threads start nothing new.

    futures = [executor.submit(work) for _ in range(min(count, len(items) - 1))]
    work()
    for future in futures:
        if not future.cancel():
            future.result()
    return [results[position] for position in range(len(items))]
