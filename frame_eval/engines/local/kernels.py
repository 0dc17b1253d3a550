"""The functions that a scan's steps call, besides arithmetic and the sweep."""

from typing import Any

import numpy as np

from frame_eval.engines.local.batch import REDUCERS, GroupIds, Grouping, Segments
from frame_eval.engines.local.codes import compact, pair_codes
from frame_eval.engines.local.sweep import Ties
from frame_eval.formula.operations import Array, discounts_up_to, fill_null

_BIN_BITS = 32


def times(values: Array | None, copies: Array | None) -> Array | None:
    """A product in which None stands for ones."""
    return values if copies is None else copies if values is None else values * copies


def count(groups: Grouping, copies: Array | None) -> Array:
    return groups.sizes.astype(float) if copies is None else groups.reduce("sum", copies)


def total_where(column: Array | None, flag: Array) -> Any:
    return np.count_nonzero(flag) if column is None else (column * flag).sum()


def plus_carry(values: Array, carry: Any) -> Any:
    if carry is None:
        return values.astype(float, copy=False)
    return np.add(values, carry, dtype=float)


def cumulative(op: str, reverse: bool, groups: Segments, values: Array, carry: Any) -> Any:
    values = fill_null(values, 0) if op == "sum" else values
    running = groups.accumulate(op, values, reverse=reverse)
    return running if carry is None else REDUCERS[op](running, carry)


def where_drawn(values: Array, pos: Array, neg: Array) -> Array:
    """A score that a resample did not draw is no threshold of it."""
    return np.where((pos > 0) | (neg > 0), values, np.nan)


def in_bin_below(bins: Segments, values: Array) -> Array:
    """A group's bins run from the highest down."""
    return np.where(np.diff(bins.group, append=-1) != 0, np.nan, np.roll(values, -1))


def coefficient(position: int, groups: Segments, fit: Array) -> Any:
    return np.repeat(fit[position], groups.sizes, axis=-1)


def ideal_gain(k: int, cases: Segments, gain: Array, copies: Array | None) -> Array:
    """Each case's discounted gain, were its group ordered by falling gain and cut at rank k."""
    rows = np.flatnonzero(gain > 0)
    gaining = cases.among(rows)
    rows = rows[np.lexsort((-gain[rows], gaining.group))]
    places = np.ones(len(rows), int) if copies is None else copies[..., rows]
    last = gaining.cum_sum(places)
    discounted = np.zeros((*places.shape[:-1], len(gain)))
    discounts = discounts_up_to(k, last) - discounts_up_to(k, last - places)
    discounted[..., rows] = gain[rows] * discounts
    return discounted


class Bins:
    """The occupied bins. Their `keys` rise with the group, and fall with the bin's index."""

    def __init__(self, groups: Grouping, index: Array, is_sorted: bool) -> None:
        index = index.astype(np.int64)
        top = int(index.max(initial=0))
        codes, span = top - index, groups.count * (top + 1)
        if groups.count > 1:
            codes = pair_codes(groups.group, codes, top + 1)
        # Which bin each row is in.
        self.groups: Grouping
        if is_sorted:
            starts = np.flatnonzero(np.diff(codes, prepend=-1))
            used, self.groups = codes[starts], Segments(np.append(starts, len(codes)))
        elif span <= len(codes):
            self.groups = GroupIds(codes, span).occupied()
            used = self.groups.reported
        else:
            codes, used = compact(codes, span)
            self.groups = GroupIds(codes, len(used))
        group, from_top = np.divmod(used, top + 1)
        self.keys = ((group + 1) << _BIN_BITS) - 1 - (top - from_top)


def groups_of(table: Any) -> Any:
    return table.groups


def threshold(ties: Ties) -> Array:
    return ties.threshold()


def keys_of(bins: Bins) -> Any:
    return bins.keys


def bin_index(keys: Array) -> Array:
    return np.asarray(2**_BIN_BITS - 1 - keys % 2**_BIN_BITS, float)


def bins_by_group(keys: Array, groups: Grouping) -> Segments:
    return Segments.of(keys >> _BIN_BITS, groups.count)


def first_rows(groups: Segments) -> Segments:
    return Segments.of_sizes(np.minimum(groups.sizes, 1))


def at_first_rows(groups: Segments, values: Array) -> Any:
    return np.broadcast_to(values, groups.rows)[groups.offsets[:-1][groups.sizes > 0]]


def group_ids(groups: Grouping) -> Array:
    return groups.group


def take_rows(groups: Grouping, values: Array, kept: Array | None) -> Array:
    values = np.broadcast_to(values, groups.rows)
    return values if kept is None else values[kept]
