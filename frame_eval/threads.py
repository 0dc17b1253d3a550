"""Running work on as many threads as Polars uses."""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import polars as pl

from frame_eval.errors import EvalError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Rows worked on at a time, so that temporaries stay in the processor's cache.
CHUNK_ROWS = 2**18
# From this many rows on, glibc takes each array of floats straight from the system.
_LARGE_ROWS = 2**14

# A worker holds `interrupted`, the event that Ctrl-C sets for all the threads of its call.
_thread = threading.local()
# Only one call at a time has helpers. A caller may be one of Polars' own threads, and its helpers
# may need another of those: if all of them were waiting for helpers, none would ever finish.
_has_helpers = threading.Lock()


def workers() -> int:
    """How many threads a call from here may use: one, when already on a worker."""
    return 1 if hasattr(_thread, "interrupted") else pl.thread_pool_size()


def select(frame: pl.DataFrame, expressions: Sequence[pl.Expr]) -> pl.DataFrame:
    """On a short frame, waking Polars' threads would take longer than the work."""
    return (frame.select if frame.height > _LARGE_ROWS else frame.select_seq)(expressions)


def parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    if len(items) == 1 and not hasattr(_thread, "interrupted"):
        return [work(items[0])]
    helpers = min(workers(), len(items)) - 1
    if helpers < 1 or not _has_helpers.acquire(blocking=False):
        return [_unless_interrupted(work, item) for item in items]
    try:
        return _with_helpers(work, items, helpers)
    finally:
        _has_helpers.release()


def _unless_interrupted(work: Callable[[Item], Result], item: Item) -> Result:
    # Python tells only the main thread of Ctrl-C, so a helper has to ask.
    if hasattr(_thread, "interrupted") and _thread.interrupted.is_set():
        raise KeyboardInterrupt
    return work(item)


def _with_helpers(
    work: Callable[[Item], Result], items: Sequence[Item], helpers: int
) -> list[Result]:
    results: dict[int, Result] = {}
    errors: list[BaseException] = []
    # Threads can share a deque without the GIL, where an iterator would repeat items.
    waiting, interrupted = deque(range(len(items))), threading.Event()

    def next_item() -> int | None:
        try:
            return waiting.popleft()
        except IndexError:
            return None

    def take_turns() -> None:
        _thread.interrupted = interrupted
        try:
            for i in iter(next_item, None):
                results[i] = _unless_interrupted(work, items[i])
        except BaseException as error:
            errors.append(error)
            waiting.clear()  # leaves the others nothing to start
            if not isinstance(error, Exception):
                interrupted.set()
        finally:
            del _thread.interrupted

    # Plain threads, because an executor refuses work once the main thread has ended.
    others = [threading.Thread(target=take_turns) for _ in range(helpers)]
    try:
        for other in others:
            other.start()
        # The caller works too. Waking it for each result would hold the others up for the GIL.
        take_turns()
        for other in others:
            other.join()
    finally:
        interrupted.set()  # for Ctrl-C while the caller only waits
    if errors:
        raise errors[0]
    return [results[i] for i in range(len(items))]


def chunks(rows: int, size: int | None = None) -> list[slice]:
    size = size or CHUNK_ROWS
    if rows > min(size, _LARGE_ROWS):
        _keep_freed_memory()
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


@functools.cache
def _keep_freed_memory() -> None:
    # glibc hands freed memory back to the system, and faults it in again for the next chunk, until
    # it has seen a block this large freed. That would double the time of a bootstrap.
    np.empty(31 * 2**20, np.uint8)


_started_in: int | None = None


def claim_threads() -> None:
    """Call before computing with Polars. Refuses in a fork of a process that has computed."""
    global _started_in
    _started_in = _started_in or os.getpid()
    if _started_in != os.getpid():
        raise EvalError(
            "This process was forked from one that had already used frame_eval, and Polars' threads"
            ' do not survive a fork. Start workers with multiprocessing.get_context("spawn").'
        )
