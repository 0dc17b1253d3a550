"""Splitting cases into parts of whole groups, each small enough to sort in cache."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from frame_eval import threads
from frame_eval.cases.problems import Cases
from frame_eval.formula.as_numpy import Array

_MOST_PARTS = 256
_SAMPLES_PER_PART = 128


def partition(cases: Cases) -> list[tuple[int, Callable[[], Cases]]]:
    """The parts in group order: each one's number of rows, and a function that gathers it."""
    rows = len(cases.group)
    if cases.groups <= 1 or rows <= threads.CHUNK_ROWS:
        return [(rows, lambda: cases)]
    bounds = _bounds(cases)
    parts, sizes = len(bounds) - 1, np.diff(bounds)
    part_of_group = np.repeat(np.arange(parts, dtype=np.min_scalar_type(parts - 1)), sizes)
    narrow = np.min_scalar_type(cases.groups)

    def arrange(chunk: slice) -> tuple[list[int], list[Array]]:
        group = cases.group[chunk]
        part = part_of_group.take(group, mode="wrap")
        order = part.argsort(kind="stable")  # a counting sort, at 8 or 16 bits
        offsets = np.searchsorted(part, np.arange(parts, dtype=part.dtype), sorter=order)
        columns = [values[chunk] for values in cases.columns.values()]
        if parts < cases.groups:
            columns.append(group.astype(narrow))
        return [*offsets.tolist(), len(order)], [
            values.take(order, mode="wrap") for values in columns
        ]

    arranged = threads.parallel(arrange, threads.chunks(rows))

    def gather(p: int) -> Cases:
        def joined(c: int) -> Array:
            return np.concatenate([columns[c][at[p] : at[p + 1]] for at, columns in arranged])

        groups = slice(bounds[p], bounds[p + 1])
        one_group = np.broadcast_to(np.int32(0), counts[p])
        return replace(
            cases,
            columns={term: joined(c) for c, term in enumerate(cases.columns)},
            group=joined(-1) - narrow.type(bounds[p]) if sizes[p] > 1 else one_group,
            groups=int(sizes[p]),
            slots=cases.slots[groups],
            thresholds=None if cases.thresholds is None else cases.thresholds[groups],
        )

    counts = np.diff(np.sum([offsets for offsets, _ in arranged], axis=0))
    return [(int(counts[p]), partial(gather, p)) for p in range(parts)]


def _bounds(cases: Cases) -> Array:
    """Where the parts begin, judged from a sample. A large group gets a part to itself."""
    rows = len(cases.group)
    parts = min(-(-rows // threads.CHUNK_ROWS), _MOST_PARTS - 1)
    sampled = np.random.default_rng(0).integers(rows, size=parts * _SAMPLES_PER_PART)
    sample = np.sort(cases.group[sampled]).astype(np.int64)
    groups, counts = np.unique(sample, return_counts=True)
    large = groups[counts >= _SAMPLES_PER_PART // 4]
    return np.unique(
        np.concatenate([[0, cases.groups], sample[::_SAMPLES_PER_PART], large, large + 1])
    )
