"""Result shapes: what one row of a result stands for. Each engine implements each shape."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from frame_eval.formula.classes import Binarization
from frame_eval.formula.term import Term
from frame_eval.uncertainty.options import Uncertainty


@dataclass(frozen=True, eq=False)
class PerGroup:
    """`rows` rows for each group, or for each of its classes. The terms are over classes."""

    rows: int = 1


@dataclass(frozen=True, eq=False)
class PerClassAndAverage:
    """Each column has `rows` values: the first is per class, and the rest are group averages."""

    rows: int
    # In a binary problem the first two are for these labels, as in `PerCell`. They are its
    # column `class_label`.
    labels: tuple[Any, Any] | None = None


@dataclass(frozen=True, eq=False)
class PerLevel:
    """Like `PerGroup`, for each level of `across` but the reference. Terms are per level."""

    rows: int = 1


@dataclass(frozen=True, eq=False)
class OverPairs:
    """Like `PerGroup`, with terms that aggregate over the ordered pairs of a group's levels."""

    rows: int = 1


# Unless sums give a level's complement, its rows are read again. Past both limits that is refused.
FEW_LEVELS, MAX_REST_ROWS = 20, 100_000_000
TOO_MANY_RESTS = (
    f"Comparing each level with the rest would read over {MAX_REST_ROWS:,} rows, and each row over"
    f" {FEW_LEVELS} times. Ranking metrics, ece, averages of classes and cluster= read a row once"
    " for each other level. Name a reference, pass pooled=False, or merge rare levels."
)
MAX_PAIRS = 10_000_000
TOO_MANY_PAIRS = (
    f"gaps sets every level of a group against every other, and that is over {MAX_PAIRS:,} pairs."
    " Merge rare levels, or use compare_groups."
)


@dataclass(frozen=True, eq=False)
class PerThreshold:
    """A row for each distinct score or given threshold, descending. Terms are of the sweep."""

    keep: Term | None = None
    thresholds: Sequence[float] | None = None
    # Each column's value in one more row at the top. Any row of the sweep must give the same.
    origin: Mapping[str, Term] | None = None


@dataclass(frozen=True, eq=False)
class PerBin:
    """A row for each bin that holds a case, where `keep` holds. The terms are per bin."""

    index: Term
    keep: Term
    falling: bool = False
    # With this, the bootstrap gives `observed_low` and `observed_high`. It needs each bin's
    # greatest score.
    resampled: tuple[Uncertainty, Term] | None = None
    binarization: Binarization = Binarization.ONE_VS_REST


@dataclass(frozen=True, eq=False)
class PerScore:
    """A row for each value of `rounded`, descending, as `score`. The terms are sums of cases."""

    rounded: Term
    digits: int | None


@dataclass(frozen=True, eq=False)
class PerCell:
    """A row for each actual and predicted class: `actual`, `predicted`, `count` and `share`."""

    # For two classes: tn, fp, fn and tp. None for the matrix of a single-label problem.
    cells: Sequence[Term] | None
    # For two classes: the negative label, where the rows do not show it, and the positive one.
    labels: tuple[Any, Any]
    # Shares sum to 1 among the cells that agree on these columns.
    share_within: Sequence[str]


@dataclass(frozen=True, eq=False)
class Procedure:
    """Rows that Python code computes from the local engine's data, instead of a formula."""

    # The method's name, for the message of an engine that cannot run it.
    name: str
    # From one model's `Problems` in one grouping set, the `Data` and the `Bootstrap`: a `Table`.
    find: Callable[..., Any]
    # A last step over the whole result, as a dict of Series.
    finish: Callable[[dict[str, Any]], dict[str, Any]] = dict
    # Whether `find` reads `fe.counts` as weights. Otherwise it gets each row repeated.
    reads_counts: bool = False
    # Whether `find` can do without the scores of unretrieved rows.
    takes_unretrieved: bool = False


@dataclass(frozen=True, eq=False)
class PerRow:
    """The user's frame with the query's columns added. Only pandas and Polars support it."""

    name: str
    # From the `Input` of the request's columns: a Series for each of the query's.
    compute: Callable[[Any], Sequence[pl.Series]]
    # Whether the result has only some of the rows, whose positions `compute` then gives first.
    picks_rows: bool = False


@dataclass(frozen=True, eq=False)
class Combined:
    """A result that is computed from those of other queries on the same rows. It is local only."""

    name: str
    queries: Sequence[Any]
    # From the columns of each query's result: the columns of this one.
    combine: Callable[[list[list[pl.Series]]], list[pl.Series]]


Shape = (
    Combined
    | PerRow
    | PerGroup
    | PerClassAndAverage
    | PerLevel
    | OverPairs
    | PerThreshold
    | PerBin
    | PerScore
    | PerCell
    | Procedure
)
