"""The thread pool, which takes over the threads that BLAS is allowed."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# The helpers and their number. They see the default here, so nested maps run serially.
_helpers: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("helpers", default=None)
# Makes reading BLAS's setting and lowering it one step.
_setting = threading.Lock()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def allowed_threads() -> int:
    """The number of threads that BLAS may use now."""
    return min([library.num_threads for library in _blas().lib_controllers] or [cpu_count()])


@contextmanager
def thread_pool(limit: int | None = None) -> Iterator[None]:
    """Let `parallel_map` use as many threads as BLAS may, up to `limit`, and BLAS itself one.

    Some BLAS builds have one setting for the process. A call that overlaps another then finds it
    at 1, runs serially and leaves it alone: to restore that 1 later would make it last for good.
    Others have a setting for each thread, which is why each helper lowers its own.
    """
    with ExitStack() as stack:
        with _setting:
            allowed = allowed_threads()
            if allowed > 1:
                stack.enter_context(_blas().limit(limits=1))
        if count := min(allowed, limit or allowed) - 1:
            executor = ThreadPoolExecutor(count, initializer=partial(_blas().limit, limits=1))
            stack.callback(_helpers.reset, _helpers.set((stack.enter_context(executor), count)))
        yield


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
