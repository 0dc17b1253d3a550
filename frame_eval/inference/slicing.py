"""The candidate slices: the values of some columns, and their combinations."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import polars as pl

from frame_eval.engines.local.facade import Groups, encode
from frame_eval.errors import EvalError
from frame_eval.formula.operations import Array

MAX_SLICES = 10_000
# A numeric or temporal column with more distinct values than this is cut at its quartiles.
_MOST_VALUES = 20


@dataclass(frozen=True, eq=False)
class Slicing:
    """A partition of the rows: each row's slice, and each slice's name."""

    codes: Array
    names: pl.Series


def require_few_slices(count: int) -> None:
    if count > MAX_SLICES:
        raise EvalError(
            f"This search has at least {count:,} slices, past the limit of {MAX_SLICES:,}. Search"
            " fewer columns, lower depth, or merge a column's rare values."
        )


def count_slicings(columns: int, depth: int) -> int:
    return sum(math.comb(columns, size) for size in range(1, min(depth, columns) + 1))


def slicings(columns: dict[str, pl.Series], counts: pl.Series | None, depth: int) -> list[Slicing]:
    """`counts` says how many identical rows each row stands for."""
    singles = [_of_column(name, values, counts) for name, values in columns.items()]
    crossings: list[Slicing] = []
    total = 0
    for size in range(1, min(depth, len(singles)) + 1):
        for factors in combinations(singles, size):
            crossings.append(_crossed(factors))
            require_few_slices(total := total + len(crossings[-1].names))
    return crossings


def _of_column(name: str, values: pl.Series, counts: pl.Series | None) -> Slicing:
    values = values.fill_nan(None) if values.dtype.is_float() else values
    is_ordered = values.dtype.is_numeric() or values.dtype.is_temporal()
    if is_ordered and values.n_unique() > _MOST_VALUES:
        cuts = _quartiles(values, counts).unique().sort()
        edges = _format_cuts(cuts.to_list())
        between = [f"{low} < {name} <= {high}" for low, high in pairwise(edges)]
        names = [f"{name} <= {edges[0]}", *between, f"{name} > {edges[-1]}", f"{name} = null"]
        bins = cuts.search_sorted(values, "left").set(values.is_null(), len(names) - 1)
        return Slicing(bins.to_numpy(), pl.Series(names))
    codes, distinct = encode(values)
    require_few_slices(len(distinct))
    names = [f"{name} = {'null' if value is None else value}" for value in distinct]
    return Slicing(codes, pl.Series(names, dtype=pl.String))


def _quartiles(values: pl.Series, counts: pl.Series | None) -> pl.Series:
    if counts is None:
        ordered = values.drop_nulls().sort()
        return ordered.gather([math.ceil(len(ordered) * q / 4) - 1 for q in (1, 2, 3)])
    order = values.arg_sort(nulls_last=True).head(values.count())
    # A row with no count is dropped, but like any dropped row it still helps to set the cuts.
    up_to = counts.cast(pl.Float64).fill_nan(None).fill_null(1).gather(order).to_numpy().cumsum()
    return values.gather(order.gather(up_to.searchsorted([up_to[-1] * q / 4 for q in (1, 2, 3)])))


def _format_cuts(cuts: list[object]) -> list[str]:
    """Six digits of each float, unless it takes more to tell them apart."""
    short = [f"{cut:.6g}" if isinstance(cut, float) else str(cut) for cut in cuts]
    return short if len(set(short)) == len(short) else list(map(str, cuts))


def _crossed(factors: Sequence[Slicing]) -> Slicing:
    groups = Groups.of([pl.Series(one.codes) for one in factors], len(factors[0].codes))
    require_few_slices(groups.count)
    parts = [one.names.gather(key) for one, key in zip(factors, groups.keys, strict=True)]
    names = pl.select(pl.concat_str(parts, separator=", ")).to_series()
    return Slicing(groups.codes.astype("uint16"), names)
