"""Running NumPy work on as many threads as Polars uses."""

import threading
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
    if len(items) < 2 or workers() < 2:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(workers(), initializer=lambda: setattr(_thread, "is_worker", True))
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)  # so that an interrupt takes effect at once


def chunks(rows: int, size: int | None = None) -> list[slice]:
    size = size or CHUNK_ROWS
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]
