"""Running NumPy work on as many threads as Polars uses."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import polars as pl

Item = TypeVar("Item")
Result = TypeVar("Result")

# Rows worked on at a time, so that temporaries stay in the processor's cache.
CHUNK_ROWS = 2**18

_thread = threading.local()

# glibc hands freed memory back to the system, and faults it in again for the next chunk, until it
# has seen a block this large freed. That would double the time of a bootstrap.
np.empty(31 * 2**20, np.uint8)


def workers() -> int:
    """How many threads a call from here may use: one, when already on a worker."""
    return 1 if getattr(_thread, "is_worker", False) else pl.thread_pool_size()


def parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    helpers = min(workers(), len(items)) - 1
    if helpers < 1:
        return [work(item) for item in items]
    results: dict[int, Result] = {}
    waiting = iter(range(len(items)))

    # The caller works too: were it woken for each result, it would hold the others up for the GIL.
    def take_turns() -> None:
        _thread.is_worker = True
        try:
            for i in waiting:
                results[i] = work(items[i])
        finally:
            _thread.is_worker = False
            deque(waiting, maxlen=0)  # an error or an interrupt leaves the others nothing to start

    with ThreadPoolExecutor(helpers) as pool:
        others = [pool.submit(take_turns) for _ in range(helpers)]
        take_turns()
    for other in others:
        other.result()
    return [results[i] for i in range(len(items))]


def chunks(rows: int, size: int | None = None) -> list[slice]:
    size = size or CHUNK_ROWS
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]
