"""Computing terms on a stretch of cases that is held at once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from frame_eval.engines.local.cases.codes import compact
from frame_eval.engines.local.sweep.groupings import REDUCERS, Runs, Scattered
from frame_eval.engines.local.sweep.logistic import logistic_fit
from frame_eval.engines.local.sweep.table import Outside, SweepTable, Ties
from frame_eval.formula.as_numpy import Array, Calculator
from frame_eval.formula.columns import LABEL, POS, SCORE, SHARE, WEIGHT
from frame_eval.formula.term import ONE, WINDOWS, Rows, Term, vanishes_without

BIN_BITS = 32


@dataclass(frozen=True, eq=False)
class Piece:
    """Whole groups, or a range of one group's scores. Sorted, if any term needs the sweep."""

    columns: Mapping[Term, Array]
    grouping: Runs | Scattered
    is_sorted: bool
    outside: Outside = field(default_factory=Outside)
    # Whether scores that hold no weight get a row of the sweep.
    keeps_weightless: bool = False
    # For each window term, its aggregate over the other pieces that the window covers.
    carried: dict[Term, Array] = field(default_factory=dict)
    # Resamples share the ties that they find. Other pieces keep none, to stay small.
    shared_ties: dict[bool, Ties] | None = None

    @cached_property
    def swept_rows(self) -> Array | None:
        """The cases that the sweep is made of; None for all."""
        weight = self.columns.get(WEIGHT)
        if weight is None or weight.ndim == 2 or self.keeps_weightless or weight.all():
            return None
        return np.flatnonzero(weight)

    def sweep(self, positives_only: bool) -> SweepTable:
        runs = self.grouping
        assert isinstance(runs, Runs)
        score, label, weight = self.columns[SCORE], self.columns[LABEL], self.columns.get(WEIGHT)
        if weight is not None and (rows := self.swept_rows) is not None:
            score, label, weight, runs = score[rows], label[rows], weight[rows], runs.among(rows)
        found = {} if self.shared_ties is None else self.shared_ties
        if positives_only not in found:
            found[positives_only] = Ties(score, label, runs, positives_only)
        return SweepTable(found[positives_only], weight, self.outside, self.columns.get(SHARE))


class PieceCalculator(Calculator):
    """Computes terms on a piece's cases, and on its sweep."""

    def __init__(self, piece: Piece, settled: Calculator, positives_only: bool = False) -> None:
        super().__init__({ONE: np.ones(()), **piece.columns}, {}, settled.precision)
        self._piece, self._settled, self._positives_only = piece, settled, positives_only
        self.used_once = settled.used_once
        self._table: SweepTable | None = None
        self._sparse: PieceCalculator | None = None
        self._bins: dict[Term, tuple[Array, Runs | Scattered]] = {}

    def grouping(self, rows: object) -> Any:
        if rows is Rows.SWEEP:
            return self._sweep().ties.runs
        return self._piece.grouping if rows is Rows.CASES else self._settled.grouping(rows)

    def compute(self, term: Term) -> Any:
        if term.rows is None:
            return self._settled(term)
        if term.op == "column" and term.rows is Rows.SWEEP:
            return self._sweep()[term.value]
        if term.op == "at_own_score":
            return self._at_own_score(self(term.args[0]))
        if term.op == "logistic_fit":  # it has a value for each group, for `coefficient` to read
            x, pos, neg = map(self, term.args)
            return logistic_fit(term.value, x, pos, neg, self._sweep().ties.runs)
        if term.op == "coefficient":
            runs = self._sweep().ties.runs
            return np.repeat(self(term.args[0])[term.value], runs.sizes, axis=-1)
        if term.op in WINDOWS:
            (op, looks_ahead), values = WINDOWS[term.op], self(term.args[0])
            values = np.where(np.isnan(values), 0, values) if op == "sum" else values
            own = self._sweep().ties.runs.accumulate(op, values, backward=looks_ahead)
            carried = self._piece.carried
            return REDUCERS[op](own, carried[term]) if term in carried else own
        return super().compute(term)

    def _at_own_score(self, per_score: Array) -> Array:
        ties, rows = self._sweep().ties, self._piece.swept_rows
        values = per_score if ties.bounds is None else np.repeat(per_score, ties.sizes())
        if rows is None:
            return values
        per_case = np.full(len(self._piece.columns[SCORE]), np.nan)
        per_case[rows] = values
        return per_case

    def partial(self, term: Term) -> Array:
        """An aggregate over this piece alone, for each group or each of `bins(index)`."""
        operand, cases = term.args[0], self._piece.grouping
        op = WINDOWS[term.op][0] if term.op in WINDOWS else term.op
        if term in self._piece.columns:  # tallied: the rows hold partial results already
            values = self._piece.columns[term]
        elif operand is term.rows:  # a bin's own index
            return np.asarray(2**BIN_BITS - 1 - self.bins(operand)[0] % 2**BIN_BITS, float)
        elif operand is ONE and op == "sum":
            counted = cases if term.rows is None else self.bins(term.args[1])[1]
            return counted.sizes.astype(float)
        elif (
            term.op == "sum"
            and term.rows is None
            and not self._positives_only
            and _needs_pos(operand)
        ):
            self._sparse = self._sparse or PieceCalculator(self._piece, self._settled, True)
            return self._sparse.partial(term)
        else:
            values = self(operand)
        if operand.rows is Rows.SWEEP and not self._positives_only:
            table = self._sweep()
            if table.weight is not None and table.weight.ndim == 2:
                # A score that a resample did not draw is no threshold of it.
                values = np.where((table["pos"] > 0) | (table["neg"] > 0), values, np.nan)
        is_binned = isinstance(term.rows, Term)
        grouping = self.bins(term.args[1])[1] if is_binned else self.grouping(operand.rows)
        with np.errstate(all="ignore"):
            return grouping.reduce(op, values)

    def bins(self, index: Term) -> tuple[Array, Runs | Scattered]:
        """The occupied bins, as keys that rise with the group and fall with the index."""
        if index not in self._bins:
            position = self(index).astype(np.int64)
            grouping = self.grouping(index.rows)
            top = int(position.max(initial=0))
            local, span = top - position, grouping.count * (top + 1)
            if grouping.count > 1:
                local += grouping.group * (top + 1)
            within: Runs | Scattered
            if self._piece.is_sorted:
                starts = np.flatnonzero(np.diff(local, prepend=-1))
                used, within = local[starts], Runs(np.append(starts, len(local)))
            elif span <= len(local):
                within = Scattered(local, span, occupied=True)
                used = within.kept
            else:
                codes, used = compact(local, span)
                within = Scattered(codes, len(used))
            group, from_top = np.divmod(used, top + 1)
            self._bins[index] = ((group + 1) << BIN_BITS) - 1 - (top - from_top), within
        return self._bins[index]

    def _sweep(self) -> SweepTable:
        self._table = self._table or self._piece.sweep(self._positives_only)
        return self._table


@lru_cache(maxsize=256)  # every piece asks
def _needs_pos(term: Term) -> bool:
    """Whether a sweep term adds nothing at a score with no positive, and looks at no other."""
    return vanishes_without(term, POS) and not _has_window(term)


def _has_window(term: Term) -> bool:
    return term.op in WINDOWS or any(_has_window(a) for a in term.args if a.rows is Rows.SWEEP)
