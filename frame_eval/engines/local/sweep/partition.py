"""Dealing cases into buckets of whole groups, each small enough to sort in cache."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from frame_eval import threads
from frame_eval.engines.local.cases.problems import Cases
from frame_eval.engines.local.sweep.packing import KEY, KeyPacker
from frame_eval.formula.as_numpy import Array

_MOST_EVEN_BUCKETS = 255
_SAMPLES_PER_BUCKET = 256
# A group gets a bucket of its own if it has both this share of a bucket and this share of all rows.
_LARGE_OF_BUCKET = 1 / 16
_LARGE_OF_ALL = 1 / 400


def partition(cases: Cases, packing: KeyPacker) -> list[tuple[int, list[Callable[[], Cases]]]]:
    """The parts in group order: each one's number of rows, and functions that gather its buckets.

    Small buckets share a part, since computing terms has a fixed cost for each part.
    """
    rows = len(cases.group)
    if cases.groups <= 1 or rows <= threads.CHUNK_ROWS:
        return [(rows, [lambda: replace(cases, columns=packing.columns())])]
    parts: list[tuple[int, list[Callable[[], Cases]]]] = []
    full = min(1.25 * threads.CHUNK_ROWS, rows / 2)  # a lone part would leave threads idle
    for count, gather in _deal(cases, packing):
        if parts and parts[-1][0] + count <= full:
            parts[-1] = parts[-1][0] + count, [*parts[-1][1], gather]
        else:
            parts.append((count, [gather]))
    return parts


def _deal(cases: Cases, packing: KeyPacker) -> list[tuple[int, Callable[[], Cases]]]:
    rows, bounds = len(cases.group), _bounds(cases)
    buckets, sizes = len(bounds) - 1, np.diff(bounds)
    numbers = np.arange(buckets, dtype=np.min_scalar_type(buckets - 1))
    bucket_of_group, are_shared = np.repeat(numbers, sizes), buckets < cases.groups
    dealt = {KEY: np.empty(rows, np.uint64)}
    dealt |= {term: np.empty(rows, v.dtype) for term, v in packing.other_columns.items()}
    dealt_group = np.empty(rows if are_shared else 0, np.min_scalar_type(cases.groups))

    def arrange(chunk: slice) -> Array:
        """Order a chunk's rows by bucket, and give the bounds between the buckets."""
        group = cases.group[chunk]
        bucket = bucket_of_group[group] if are_shared else group.astype(numbers.dtype)
        order = bucket.argsort(kind="stable")  # a counting sort, at 8 or 16 bits
        packing.keys(chunk).take(order, out=dealt[KEY][chunk], mode="wrap")
        for term, values in packing.other_columns.items():
            values[chunk].take(order, out=dealt[term][chunk], mode="wrap")
        if are_shared:
            group.astype(dealt_group.dtype).take(order, out=dealt_group[chunk], mode="wrap")
        return np.append(bucket.searchsorted(numbers, sorter=order) + chunk.start, chunk.stop)

    offsets = np.array(threads.parallel(arrange, threads.chunks(rows)))
    counts = np.diff(offsets.sum(axis=0)).tolist()

    def gather(b: int) -> Cases:
        stretches = offsets[:, b : b + 2].tolist()

        def joined(values: Array) -> Array:
            return np.concatenate([values[start:stop] for start, stop in stretches])

        groups, first = slice(bounds[b], bounds[b + 1]), dealt_group.dtype.type(bounds[b])
        return replace(
            cases,
            columns={term: joined(values) for term, values in dealt.items()},
            group=joined(dealt_group) - first if sizes[b] > 1 else np.broadcast_to(0, counts[b]),
            groups=int(sizes[b]),
            slots=cases.slots[groups],
        )

    return [(count, partial(gather, b)) for b, count in enumerate(counts)]


def _bounds(cases: Cases) -> Array:
    """The groups at which buckets begin, judged from a sample."""
    rows = len(cases.group)
    even = min(-(-rows // threads.CHUNK_ROWS), _MOST_EVEN_BUCKETS)
    sampled = np.random.default_rng(0).integers(rows, size=even * _SAMPLES_PER_BUCKET)
    sample = np.sort(cases.group[sampled]).astype(np.int64)
    groups, counts = np.unique(sample, return_counts=True)
    least = max(_LARGE_OF_BUCKET * _SAMPLES_PER_BUCKET, _LARGE_OF_ALL * len(sample))
    large = groups[counts >= least]
    return np.unique(
        np.concatenate([[0, cases.groups], sample[::_SAMPLES_PER_BUCKET], large, large + 1])
    )
