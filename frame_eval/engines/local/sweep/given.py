"""The sweep at given thresholds. It needs no sort: cases are counted into the gaps between them."""

from collections.abc import Sequence

import numpy as np

from frame_eval.engines.local.cases.codes import pair_codes
from frame_eval.engines.local.cases.problems import Problems
from frame_eval.engines.local.sweep.groupings import Runs
from frame_eval.formula.as_numpy import Array, Calculator, round_to
from frame_eval.formula.classes import View
from frame_eval.formula.columns import (
    FN,
    FP,
    LABEL,
    NEG,
    POS,
    SCORE,
    SQUARES,
    THRESHOLD,
    TN,
    TP,
    WEIGHT,
)
from frame_eval.formula.scoring import Scale, mirrored
from frame_eval.formula.term import Rows, Term, walk


def tabulate_at(
    problems: Problems, falling: Sequence[float], terms: Sequence[Term], keep: Term | None
) -> tuple[Array, list[Array]]:
    """A row for each slot and threshold where `keep` holds: its slot, and each term's value."""
    count, terms = len(falling), problems.examples.own(terms)
    if Scale.LOWER_IS_POSITIVE in problems.examples.layout.scoring.scales:
        falling = mirrored(falling)
    known = {THRESHOLD: np.tile(falling, problems.slots), **_cells(problems, falling, 1)}
    if not set(SQUARES.values()).isdisjoint(walk(terms)):
        known |= {SQUARES[term]: v for term, v in _cells(problems, falling, 2).items()}
    runs = Runs(np.arange(problems.slots + 1) * count)
    calculate = Calculator(known, {Rows.SWEEP: runs})
    rows = np.arange(runs.offsets[-1]) if keep is None else np.flatnonzero(calculate(keep))
    columns = [np.broadcast_to(calculate(term), runs.offsets[-1])[rows] for term in terms]
    return runs.group[rows], columns


def _cells(problems: Problems, falling: Sequence[float], power: int) -> dict[Term, Array]:
    """The sweep's columns at each threshold, with every weight raised to this power."""
    # One more gap holds the scores below every threshold.
    width = len(falling) + 1
    gaps = np.empty((problems.slots, width, 2))
    for block in problems.blocks(View.OWN):
        cases = block()
        gap = np.searchsorted(-round_to(cases.precision, falling), -cases.columns[SCORE])
        cell = pair_codes(cases.group, gap, width) * 2 + cases.columns[LABEL]
        weight = cases.columns[WEIGHT] ** power if WEIGHT in cases.columns else None
        gaps[cases.slots] = np.bincount(cell, weight, cases.groups * width * 2).reshape(
            -1, width, 2
        )
    above, below = gaps[:, :-1].cumsum(axis=1), gaps[:, :0:-1].cumsum(axis=1)[:, ::-1]
    sums = ((NEG, POS), gaps[:, :-1]), ((FP, TP), above), ((TN, FN), below)
    return {term: v[..., label].ravel() for pair, v in sums for label, term in enumerate(pair)}
