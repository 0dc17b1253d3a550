"""Dealing cases into buckets of whole groups, each small enough to sort in cache."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from frame_eval import threads
from frame_eval.engines.local.cases.problems import Cases
from frame_eval.engines.local.sweep.dealing import Dealt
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
    bounds = _bounds(cases)
    buckets, sizes = len(bounds) - 1, np.diff(bounds)
    are_shared = buckets < cases.groups
    bucket_of_group = np.repeat(np.arange(buckets, dtype=np.min_scalar_type(buckets - 1)), sizes)
    terms = [KEY, *packing.other_columns]

    def read(rows: slice) -> tuple[Array, list[Array]]:
        group = cases.group[rows]
        columns = [packing.keys(rows), *(v[rows] for v in packing.other_columns.values())]
        if not are_shared:
            return group, columns
        narrow = group.astype(np.min_scalar_type(cases.groups))
        return bucket_of_group.take(group, mode="wrap"), [*columns, narrow]

    dealt = Dealt(len(cases.group), buckets, read)

    def gather(b: int) -> Cases:
        columns, group = dealt.gather(b), np.broadcast_to(0, dealt.sizes[b])
        if sizes[b] > 1:
            group = columns[-1] - columns[-1].dtype.type(bounds[b])
        return replace(
            cases,
            columns=dict(zip(terms, columns, strict=False)),
            group=group,
            groups=int(sizes[b]),
            slots=cases.slots[bounds[b] : bounds[b + 1]],
        )

    return [(count, partial(gather, b)) for b, count in enumerate(dealt.sizes)]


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
