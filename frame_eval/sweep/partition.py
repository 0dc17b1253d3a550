"""Splitting cases into parts of whole groups, each small enough to sort in cache."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from frame_eval import threads
from frame_eval.cases.problems import Cases
from frame_eval.formula.as_numpy import Array
from frame_eval.sweep.packing import KEY, Packing

_MOST_PARTS = 256
_SAMPLES_PER_PART = 128


def partition(cases: Cases, packing: Packing) -> list[tuple[int, Callable[[], Cases]]]:
    """The parts in group order: each one's number of rows, and a function that gathers it."""
    rows = len(cases.group)
    if cases.groups <= 1 or rows <= threads.CHUNK_ROWS:
        return [(rows, lambda: replace(cases, columns=packing.columns()))]
    bounds = _bounds(cases)
    parts, sizes = len(bounds) - 1, np.diff(bounds)
    part_of_group = np.repeat(np.arange(parts, dtype=np.min_scalar_type(parts - 1)), sizes)
    shares_parts = parts < cases.groups
    dealt = {KEY: np.empty(rows, np.uint64)}
    dealt |= {term: np.empty(rows, v.dtype) for term, v in packing.other_columns.items()}
    dealt_group = np.empty(rows if shares_parts else 0, np.min_scalar_type(cases.groups))

    def deal(chunk: slice) -> Array:
        """Order a chunk's rows by part, and say where each part's begin and the last one's end."""
        group = cases.group[chunk]
        part = part_of_group[group] if shares_parts else group.astype(part_of_group.dtype)
        order = part.argsort(kind="stable")  # a counting sort, at 8 or 16 bits
        packing.keys(chunk).take(order, out=dealt[KEY][chunk], mode="wrap")
        for term, values in packing.other_columns.items():
            values[chunk].take(order, out=dealt[term][chunk], mode="wrap")
        if shares_parts:
            group.astype(dealt_group.dtype).take(order, out=dealt_group[chunk], mode="wrap")
        starts = np.searchsorted(part, np.arange(parts, dtype=part.dtype), sorter=order)
        return np.append(starts, len(order)) + chunk.start

    offsets = np.array(threads.parallel(deal, threads.chunks(rows)))
    counts = np.diff(offsets.sum(axis=0))

    def gather(p: int) -> Cases:
        stretches = offsets[:, p : p + 2].tolist()

        def joined(values: Array) -> Array:
            return np.concatenate([values[start:stop] for start, stop in stretches])

        groups, first = slice(bounds[p], bounds[p + 1]), dealt_group.dtype.type(bounds[p])
        one_group = np.broadcast_to(np.int32(0), counts[p])
        return replace(
            cases,
            columns={term: joined(values) for term, values in dealt.items()},
            group=joined(dealt_group) - first if sizes[p] > 1 else one_group,
            groups=int(sizes[p]),
            slots=cases.slots[groups],
            thresholds=None if cases.thresholds is None else cases.thresholds[groups],
        )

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
