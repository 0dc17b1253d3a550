"""Reweighting one sorted part, many resamples at a time."""

from typing import Protocol

from frame_eval import threads
from frame_eval.engines.local.sweep.part import balanced, given_values
from frame_eval.engines.local.sweep.piece import Piece, PieceCalculator
from frame_eval.engines.local.sweep.plan import Plan
from frame_eval.engines.local.sweep.sort import SortedCases
from frame_eval.engines.local.sweep.table import Ties
from frame_eval.formula.as_numpy import Array
from frame_eval.formula.columns import UNIT, WEIGHT
from frame_eval.formula.term import AGGREGATES, Rows, Term


class Draws(Protocol):
    """Resamples, as how many times each unit is drawn."""

    @property
    def resamples(self) -> int: ...

    def counts(self, resamples: slice, units: Array) -> Array: ...

    def done(self, share: float, /) -> object:
        """Called with the share of the work that has just ended, to show progress."""


class Resampler:
    """Resamples differ only in weights, so the order, ties and unweighted terms are shared."""

    def __init__(self, cases: SortedCases, plan: Plan, draws: Draws) -> None:
        self._draws, self._runs = draws, cases.runs
        self._ties: dict[bool, Ties] = {}
        calculate = PieceCalculator(
            Piece(cases.columns, self._runs, True), given_values(cases, plan)
        )
        self._columns = {term: calculate(term) for term in _unweighted(plan)} | cases.columns
        at_once = max(threads.CHUNK_ROWS // max(cases.runs.offsets[-1], cases.runs.count, 1), 1)
        self.batches = threads.chunks(draws.resamples, at_once)

    def piece(self, resamples: slice) -> Piece:
        weight = self._draws.counts(resamples, self._columns[UNIT])
        weight = weight * self._columns[WEIGHT] if WEIGHT in self._columns else weight
        columns = {**self._columns, WEIGHT: weight}
        return balanced(Piece(columns, self._runs, True, shared_ties=self._ties))


def _unweighted(plan: Plan) -> list[Term]:
    """The terms of the cases that depend on no weight, but are operands of terms that do."""
    weighted = {WEIGHT}
    for term in plan.parts:
        if term.op in AGGREGATES or not weighted.isdisjoint(term.args):
            weighted.add(term)
    return [a for t in weighted for a in t.args if a.rows is Rows.CASES and a not in weighted]
