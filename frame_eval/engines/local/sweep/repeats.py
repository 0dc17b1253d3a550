"""Merging cases with the same score, group and label, so that few are left to sort."""

from dataclasses import replace

import numpy as np
import polars as pl

from frame_eval import threads
from frame_eval.engines.local.cases.frequent import Guesser, frequent_values
from frame_eval.engines.local.cases.problems import Cases
from frame_eval.engines.local.sweep.plan import Plan
from frame_eval.formula.as_numpy import Array
from frame_eval.formula.columns import LABEL, SCORE, WEIGHT
from frame_eval.formula.term import CROSSINGS, Rows, Term, aggregate, rewrite

_LEAST_ROWS_PER_KIND = 8


def merge_repeats(cases: Cases, plan: Plan) -> tuple[Cases, Plan]:
    """Fewer cases, weighted by how many each stands for, and the plan that finds the same values.

    Where that would not pay, both come back as they are.
    """
    if cases.columns.keys() != {SCORE, LABEL} or any(t.rows is Rows.CASES for t in plan.terms):
        return cases, plan
    if len(cases.group) <= threads.CHUNK_ROWS:
        return cases, plan
    frequent = frequent_values(pl.Series(cases.columns[SCORE]))
    most_kinds = len(cases.group) // _LEAST_ROWS_PER_KIND
    if frequent is None or len(frequent) * cases.groups * 2 > most_kinds:
        return cases, plan
    weighted = [rewrite(term, _with_weight, CROSSINGS) for term in plan.terms]
    return _counted(cases, frequent.to_numpy()), Plan(weighted, plan.given)


def _counted(cases: Cases, scores: Array) -> Cases:
    """One weighted case for each of these scores, by group and label. Other cases weigh 1."""
    score, label = cases.columns[SCORE], cases.columns[LABEL]
    guess, kinds = Guesser(scores), len(scores) * cases.groups * 2

    def count(rows: slice) -> tuple[Array, Array]:
        kind = guess(score[rows])
        missed = np.flatnonzero(scores[kind] != score[rows])
        if cases.groups > 1:
            kind *= cases.groups
            kind += cases.group[rows]
        kind += kind
        kind += label[rows]
        kind[missed] = kinds
        return np.bincount(kind, minlength=kinds + 1)[:kinds], missed + rows.start

    spans = threads.chunks(len(score), max(threads.CHUNK_ROWS, 2 * kinds))
    counts, missed = zip(*threads.parallel(count, spans), strict=True)
    copies, singles = sum(counts[1:], counts[0]), np.concatenate(missed)
    met = np.flatnonzero(copies)
    position, group, is_positive = np.unravel_index(met, (len(scores), cases.groups, 2))
    columns = {
        SCORE: np.append(scores[position], score[singles]),
        LABEL: np.append(is_positive == 1, label[singles]),
        WEIGHT: np.append(copies[met], np.ones_like(singles)),
    }
    return replace(cases, columns=columns, group=np.append(group, cases.group[singles]))


def _with_weight(term: Term) -> Term:
    """A sum over the cases must now multiply by their weights. The sweep always does."""
    if term.op != "sum" or term.args[0].rows is not Rows.CASES:
        return term
    return aggregate("sum", term.args[0] * WEIGHT, *term.args[1:])
