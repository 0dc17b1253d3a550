"""Computing terms on a stretch of cases that is held at once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from frame_eval.engines.local.cases.codes import compact
from frame_eval.engines.local.sweep.groupings import Runs, Scattered
from frame_eval.engines.local.sweep.table import Outside, SweepTable, Ties
from frame_eval.formula.as_numpy import Array, Calculator
from frame_eval.formula.columns import LABEL, POS, SCORE, WEIGHT
from frame_eval.formula.term import ONE, WINDOWS, Rows, Term

BIN_BITS = 32
_FACTORS = 16


@dataclass(frozen=True, eq=False)
class Piece:
    """Whole groups, or a range of one group's scores. Sorted, if any term needs the sweep."""

    columns: Mapping[Term, Array]
    grouping: Runs | Scattered
    is_sorted: bool
    outside: Outside = field(default_factory=Outside)
    # For each window term, the best value in the pieces that it looks on to.
    carried: dict[Term, Array] = field(default_factory=dict)
    # Resamples share the ties that they find. Other pieces keep none, to stay small.
    shared_ties: dict[bool, Ties] | None = None

    def sweep(self, positives_only: bool) -> SweepTable:
        runs = self.grouping
        assert isinstance(runs, Runs)
        score, label, weight = self.columns[SCORE], self.columns[LABEL], self.columns.get(WEIGHT)
        if weight is not None and weight.ndim == 1 and not weight.all():
            rows = np.flatnonzero(weight)
            score, label, weight, runs = score[rows], label[rows], weight[rows], runs.among(rows)
        found = {} if self.shared_ties is None else self.shared_ties
        if positives_only not in found:
            found[positives_only] = Ties(score, label, runs, positives_only)
        return SweepTable(found[positives_only], weight, self.outside)


class PieceCalculator(Calculator):
    """Computes terms on a piece's cases, and on its sweep."""

    def __init__(self, piece: Piece, settled: Calculator, positives_only: bool = False) -> None:
        self._groupings: dict[Any, Any] = {**settled.groupings, Rows.CASES: piece.grouping}
        known = {**settled.known, ONE: np.ones(()), **piece.columns}
        super().__init__(known, self._groupings, settled.precision)
        self._piece, self._settled, self._positives_only = piece, settled, positives_only
        self.used_once = settled.used_once
        self._table: SweepTable | None = None
        self._sparse: PieceCalculator | None = None
        self._bins: dict[Term, tuple[Array, Runs | Scattered]] = {}

    def grouping(self, rows: object) -> Any:
        return self._sweep().ties.runs if rows is Rows.SWEEP else self._groupings[rows]

    def compute(self, term: Term) -> Any:
        if term.op == "column" and term.rows is Rows.SWEEP:
            return self._sweep()[term.value]
        if term.op == "at_own_score":
            return np.repeat(self(term.args[0]), self._sweep().ties.sizes())
        if term.op in WINDOWS:
            runs, backward = self._sweep().ties.runs, term.op == "best_ahead"
            best = runs.accumulate("max", self(term.args[0]), backward=backward)
            return np.fmax(best, self._piece.carried.get(term, np.nan))
        return super().compute(term)

    def partial(self, term: Term) -> Array:
        """An aggregate over this piece alone, for each group or each of `bins(index)`."""
        operand, cases = term.args[0], self._piece.grouping
        op = "max" if term.op in WINDOWS else term.op
        if term in self._piece.columns:  # tallied: the rows hold partial results already
            values = self._piece.columns[term]
        elif operand is term.rows:  # a bin's own index
            return np.asarray(2**BIN_BITS - 1 - self.bins(operand)[0] % 2**BIN_BITS, float)
        elif operand is ONE and op == "sum":
            counted = cases if term.rows is None else self.bins(term.args[1])[1]
            return counted.sizes.astype(float)
        elif op == "sum" and term.rows is None and not self._positives_only and _needs_pos(operand):
            self._sparse = self._sparse or PieceCalculator(self._piece, self._settled, True)
            return self._sparse.partial(term)
        elif _sums_bounded_logs(term) and isinstance(cases, Runs) and cases.are_long:
            return cases.each(_sum_of_logs, self(operand.args[0]))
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


def _sums_bounded_logs(term: Term) -> bool:
    """Whether it sums, by group, logs of values of which `_FACTORS` multiply with no underflow."""
    if term.op != "sum" or term.rows is not None:
        return False
    log = term.args[0]
    if log.rows is not Rows.CASES or log.op != "log" or log.args[0].op != "clip":
        return False
    bounds = log.args[0].args[1:]
    return all(b.op == "constant" and 2.0 ** (-1000 / _FACTORS) < b.value <= 1 for b in bounds)


def _sum_of_logs(values: Array) -> Any:
    """A logarithm costs ten products, so take one for every few values."""
    whole = values.size - values.size % _FACTORS
    products = values[:whole].reshape(_FACTORS, -1).prod(axis=0)
    total = np.log(np.append(products, values[whole:])).sum()
    return np.nansum(np.log(values)) if np.isnan(total) else total


def _needs_pos(term: Term) -> bool:
    """Whether a sweep term adds nothing at a score with no positive, and looks at no other."""
    return _vanishes(term) and not _has_window(term)


def _vanishes(term: Term) -> bool:
    if term.op == "mul":
        return any(map(_vanishes, term.args))
    return _vanishes(term.args[0]) if term.op == "div" else term is POS


def _has_window(term: Term) -> bool:
    return term.op in WINDOWS or any(_has_window(a) for a in term.args if a.rows is Rows.SWEEP)
