"""Sorting 64-bit keys in place."""

import os
import timeit
from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np
import polars as pl

from frame_eval import threads
from frame_eval.engines.local.sweep.packing import LEAST_FLOAT
from frame_eval.engines.local.sweep.radix import radix_sort
from frame_eval.errors import one_of
from frame_eval.formula.as_numpy import Array

_TRIAL_KEYS = 2**15


def sort_keys(keys: Array, as_floats: bool) -> None:
    """`as_floats` says that the keys, read as floats, have the same order."""
    (_by_numpy if len(keys) < _TRIAL_KEYS else _fastest_sort())(keys, as_floats)


def _by_numpy(keys: Array, as_floats: bool) -> None:
    spans = [keys.view(np.float64) if as_floats else keys]
    # Split at medians until every thread has a range of its own to sort.
    while len(spans) < threads.workers() and len(spans[0]) > threads.CHUNK_ROWS:
        threads.parallel(lambda span: span.partition(len(span) // 2), spans)
        spans = [s[a:b] for s in spans for a, b in pairwise((0, len(s) // 2, len(s)))]
    threads.parallel(np.ndarray.sort, spans)


def _by_polars(keys: Array, _: bool) -> None:
    is_shared = threads.workers() > 1 and len(keys) > threads.CHUNK_ROWS
    keys[:] = pl.Series(keys).sort(multithreaded=is_shared).to_numpy()


def _by_radix(keys: Array, as_floats: bool) -> None:
    radix_sort(keys, lambda crowded: _by_polars(crowded, as_floats))


@cache
def _fastest_sort() -> Callable[[Array, bool], None]:
    """Times the sorts once, since the processor decides which is fastest.

    NumPy's usually takes half as long as Polars'. On AMD's Zen 4, or without SIMD, it takes three
    times as long, and `radix_sort` may beat both.
    """
    sorts = {"numpy": _by_numpy, "polars": _by_polars, "radix": _by_radix}
    if (chosen := os.environ.get("FRAME_EVAL_SORT")) is not None:
        return sorts[one_of("FRAME_EVAL_SORT", chosen, list(sorts))]
    keys = np.random.default_rng(0).integers(LEAST_FLOAT, 2**62, _TRIAL_KEYS, np.uint64)
    return min(
        sorts.values(),
        key=lambda sort: min(timeit.repeat(lambda: sort(keys.copy(), True), number=1, repeat=3)),
    )
