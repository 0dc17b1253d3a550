"""Computing terms for a part's groups, by merging what its pieces find."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise, repeat
from typing import Any

import numpy as np

from frame_eval import threads
from frame_eval.engines.local.cases.problems import Cases
from frame_eval.engines.local.sweep.groupings import EMPTY, REDUCERS, Runs, Scattered, grouping_of
from frame_eval.engines.local.sweep.piece import BIN_BITS, Piece, PieceCalculator
from frame_eval.engines.local.sweep.plan import Plan
from frame_eval.engines.local.sweep.sort import SortedCases
from frame_eval.engines.local.sweep.table import Outside
from frame_eval.formula.as_numpy import Array, Calculator
from frame_eval.formula.columns import (
    ACTUAL,
    CASE_COUNT,
    ISOTONIC_BLOCK,
    LABEL,
    SCORE,
    SQUARES,
    WEIGHT,
)
from frame_eval.formula.term import AGGREGATES, WINDOWS, Rows, Term, walk

# Columns that are found only from a whole group.
_UNSPLIT = {ISOTONIC_BLOCK, *SQUARES.values()}
_FROM_SWEEP = {"column", *AGGREGATES, *WINDOWS}


def pieces_of(cases: Cases | SortedCases, plan: Plan) -> list[Piece]:
    """The cases as one piece or, where that would be large, as ranges of rows or of scores."""
    if isinstance(cases, Cases):
        # Every piece has a result for every group, so it needs many more rows than that.
        spans = threads.chunks(len(cases.group), max(threads.CHUNK_ROWS, 4 * cases.groups))
        return threads.parallel(partial(_unsorted_piece, cases), spans or [slice(0, 0)])
    counts_cases = CASE_COUNT in plan.parts
    whole = balanced(Piece(cases.columns, cases.runs, True, keeps_weightless=counts_cases))
    rows = cases.runs.offsets[-1]
    needs_whole = any(term in _UNSPLIT or term.op == "logistic_fit" for term in plan.parts)
    if cases.runs.count != 1 or rows <= 2 * threads.CHUNK_ROWS or needs_whole:
        return [whole]
    # A range ends with its tie, so that tied scores move together.
    score = cases.columns[SCORE]
    ends = {_end_of_tie(score, chunk.stop - 1) for chunk in threads.chunks(rows)}
    spans = [slice(*pair) for pair in pairwise([0, *sorted(ends)])]
    held = [{term: values[span] for term, values in whole.columns.items()} for span in spans]
    totals = np.array(threads.parallel(_class_totals, held))
    none = np.zeros((1, 2))
    above = np.concatenate([none, totals[:-1].cumsum(axis=0)])
    below = np.concatenate([totals[:0:-1].cumsum(axis=0)[::-1], none])
    return [
        Piece(columns, Runs.of(columns[SCORE], 1), True, Outside(*before, *after), counts_cases)
        for columns, before, after in zip(held, above, below, strict=True)
    ]


def _unsorted_piece(cases: Cases, rows: slice) -> Piece:
    columns = {term: values[rows] for term, values in cases.columns.items()}
    return Piece(columns, grouping_of(cases.group[rows], cases.groups), False)


def balanced(piece: Piece) -> Piece:
    """Where the cases know their example's class, every class of a group gets one total weight."""
    if ACTUAL not in piece.columns:
        return piece
    actual = piece.columns[ACTUAL]
    weight = piece.columns.get(WEIGHT, np.ones(len(actual)))
    _, stratum = np.unique(
        piece.grouping.group * (actual.max(initial=0) + 1) + actual, return_inverse=True
    )
    totals = np.array([np.bincount(stratum, row)[stratum] for row in np.atleast_2d(weight)])
    shares = weight / np.where(totals > 0, totals, 1).reshape(weight.shape)
    return replace(piece, columns={**piece.columns, WEIGHT: shares})


def _end_of_tie(falling: Array, row: int) -> int:
    if np.isnan(falling[row]):  # what was never retrieved comes last
        return len(falling)
    return bisect_left(falling, True, lo=row, key=lambda score: score != falling[row])


def _class_totals(columns: dict[Term, Array]) -> tuple[float, float]:
    label = columns[LABEL]
    if WEIGHT in columns:
        return (columns[WEIGHT] * label).sum(), (columns[WEIGHT] * ~label).sum()
    positives = int(np.count_nonzero(label))
    return positives, len(label) - positives


def given_values(
    cases: Cases | SortedCases, plan: Plan, bins: Mapping[Any, Runs] | None = None
) -> Calculator:
    """A calculator of values per group, before any has been gathered from the rows."""
    known = {term: values[cases.slots] for term, values in plan.given.items()}
    return Calculator(known, {} if bins is None else bins, cases.precision)


class Part:
    """Whole problems that are computed together, from one piece or several."""

    def __init__(self, cases: Cases | SortedCases, pieces: list[Piece], plan: Plan) -> None:
        self._pieces, self._groups = pieces, len(cases.slots)
        self._bins: dict[Any, Runs] = {}
        self._settled = given_values(cases, plan, self._bins)
        self._settled.used_once = plan.used_once
        # One piece keeps what it computed for the next pass. Many would hold too much that way.
        self._lone = PieceCalculator(pieces[0], self._settled) if len(pieces) == 1 else None
        for terms in plan.passes:
            self._settle([term for term in terms if len(pieces) > 1 or term.op not in WINDOWS])

    def per_group(self, term: Term) -> Array:
        return self._settled(term)

    def per_row(
        self, terms: Sequence[Term], keep: Term | None, origin: Sequence[Term] = ()
    ) -> list[list[Array]]:
        """Stretches of the terms' table: each row's group, then the terms, where `keep` holds.

        With `origin`, each group starts with a row of those terms.
        """
        rows = next(term.rows for term in terms if term.rows is not None)

        def table(calculate: Calculator, origin: Sequence[Term]) -> list[Array]:
            group = calculate.grouping(rows).group
            columns = [np.broadcast_to(calculate.on_rows(t, rows), len(group)) for t in terms]
            kept: Any = slice(None) if keep is None else np.flatnonzero(calculate(keep))
            found = [values[kept] for values in (group, *columns)]
            return _with_origins(found, origin, calculate) if origin else found

        if isinstance(rows, Term):
            return [table(self._settled, ())]
        first = self._pieces[0]
        return threads.parallel(
            lambda piece: table(self._calculator(piece), origin if piece is first else ()),
            self._pieces,
        )

    def _calculator(self, piece: Piece) -> PieceCalculator:
        return self._lone or PieceCalculator(piece, self._settled)

    def _settle(self, terms: list[Term]) -> None:
        indexes = list(dict.fromkeys(t.rows for t in terms if isinstance(t.rows, Term)))

        def find(piece: Piece) -> dict[Term, Array]:
            calculate = self._calculator(piece)
            partials = {term: calculate.partial(term) for term in terms}
            return partials | {index: calculate.bins(index)[0] for index in indexes}

        found = threads.parallel(find, self._pieces)
        merged_bins = {}
        for index in indexes:
            keys = np.concatenate([partials[index] for partials in found])
            if len(found) > 1:  # a bin can span pieces
                keys, codes = np.unique(keys, return_inverse=True)
                merged_bins[index] = Scattered(codes, len(keys))
            self._bins[index] = Runs.of(keys >> BIN_BITS, self._groups)
        for term in terms:
            values = [partials[term] for partials in found]
            if term.op in WINDOWS:
                self._carry(term, values)
            elif len(values) == 1:
                self._settled.known[term] = values[0]
            elif isinstance(term.rows, Term):
                self._settled.known[term] = merged_bins[term.rows].reduce(
                    term.op, np.concatenate(values)
                )
            else:
                with np.errstate(invalid="ignore"):
                    self._settled.known[term] = REDUCERS[term.op].reduce(values)

    def _carry(self, window: Term, of_each_piece: list[Array]) -> None:
        """Tell each piece the aggregate of the pieces that its window also covers."""
        op, looks_ahead = WINDOWS[window.op]
        pairs = list(zip(self._pieces, of_each_piece, strict=True))
        so_far = np.array([EMPTY[op]])
        for piece, own in reversed(pairs) if looks_ahead else pairs:
            piece.carried[window] = so_far
            so_far = REDUCERS[op](so_far, own)


def _with_origins(table: list[Array], origin: Sequence[Term], sweep: Calculator) -> list[Array]:
    runs: Any = sweep.grouping(Rows.SWEEP)
    groups = np.flatnonzero(runs.sizes)
    inputs = [t for t in walk(origin, _FROM_SWEEP) if t.op in _FROM_SWEEP]
    known = {t: sweep.on_rows(t, Rows.SWEEP) for t in inputs}
    firsts = {
        t: np.broadcast_to(v, runs.offsets[-1])[runs.offsets[groups]] for t, v in known.items()
    }
    calculate = Calculator(firsts, {Rows.SWEEP: Runs(np.arange(len(groups) + 1))})
    places = np.searchsorted(table[0], groups)
    return list(map(np.insert, table, repeat(places), [groups, *map(calculate, origin)]))
