"""`worst_errors`: the user's own rows with the greatest log loss in each group."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from frame_eval.engines.local import facade as engine
from frame_eval.engines.local.facade import Input, Problems
from frame_eval.errors import EvalError, whole_number
from frame_eval.formula.classes import Binarization, per_class
from frame_eval.formula.columns import amount_of
from frame_eval.formula.operations import Array
from frame_eval.formula.steps import calculate
from frame_eval.metrics.probability import log_likelihood, log_loss
from frame_eval.queries.measures import Measures
from frame_eval.queries.query import Output, Query
from frame_eval.queries.shapes import PerRow
from frame_eval.reading.binarizations import predicted_class
from frame_eval.request.layout import Kind
from frame_eval.request.request import Request
from frame_eval.request.source import Source

_AMOUNT = amount_of("amount")
# One row in this many is sampled to rule out most of the others before any sort.
_STRIDE = 32


def worst_errors(
    source: Source, label: Any, score: Any, options: Mapping[str, Any], k: int, amount: Any
) -> Query:
    k = whole_number("k", k, 1)
    if source.keys([]):
        raise EvalError("worst_errors gives the frame's own rows. Call it on the frame, with by=.")
    request = Request.parse(source, label, score, options)
    request = request.with_amounts(source, {} if amount is None else {_AMOUNT: amount})
    _require_one_loss_a_row(request)
    requirements = Measures(request, {"loss": log_loss}).requirements
    has_classes = request.classes.single_label
    binarization = Binarization.TRUTH if has_classes else Binarization.ONE_VS_REST
    term = 0 - log_likelihood(request.binary)
    term = term if amount is None else term * _AMOUNT

    def loss_of(problems: Problems) -> Array:
        """For every row of the frame. It is NaN where the row was dropped."""
        _, (loss,) = engine.tabulate(problems, [term], binarization=binarization)
        if problems.examples.rows is None:
            return loss
        every = np.full(len(problems.frame_group), np.nan)
        every[problems.examples.rows] = loss
        return every

    def compute(rows: Input) -> list[pl.Series]:
        per_model = engine.read_problems(request, rows, [requirements] * len(request.layout.models))
        *baseline, problems = (problems for _, problems in per_model)
        loss = loss_of(problems) - loss_of(baseline[0]) if baseline else loss_of(problems)
        worst = _greatest(loss, problems.frame_group, problems.groups, k)
        return [pl.Series(worst), pl.Series(loss[worst]), _decisions(request, problems, worst)]

    decision = ("predicted", request.layout.class_dtype) if has_classes else ("error", pl.String)
    outputs = [Output("loss", pl.Float64), Output(*decision)]
    shape = PerRow("worst_errors", compute, picks_rows=True)
    return Query(request, shape, outputs, requirements, by_class=False)


def _require_one_loss_a_row(request: Request) -> None:
    layout = request.layout
    if layout.kind is Kind.MULTILABEL or layout.is_soft or request.outcomes:
        raise EvalError(
            "worst_errors needs one true label a row. Pass one class's label and score, and no"
            " fe.soft or fe.outcomes."
        )
    if len(layout.models) > 2:
        raise EvalError("worst_errors takes one model, or two: the old one and then the new one.")
    if request.keys.has_subtotals:
        raise EvalError("worst_errors lists a row once, so it has no subtotals. Pass plain keys.")


def _greatest(loss: Array, group: Array, groups: int, k: int) -> Array:
    """The positions of each group's k greatest losses, by group, falling loss and position."""
    floor = np.full(groups, -np.inf)
    if len(loss) > _STRIDE * k * groups:
        # A group's k-th greatest loss in a sample is at most its k-th greatest in all.
        sample = _greatest(loss[::_STRIDE], group[::_STRIDE], groups, k) * _STRIDE
        kth = sample[_ranks(group[sample]) == k - 1]
        floor[group[kth]] = loss[kth]
    rows = np.flatnonzero(loss >= (floor if groups == 1 else floor[group]))
    rows = rows[np.lexsort((-loss[rows], group[rows]))]
    return rows[_ranks(group[rows]) < k]


def _ranks(sorted_group: Array) -> Array:
    return np.arange(len(sorted_group)) - np.searchsorted(sorted_group, sorted_group)


def _decisions(request: Request, problems: Problems, rows: Array) -> pl.Series:
    """For these rows of the frame, the predicted class or the kind of error."""
    kept = problems.examples.rows
    examples = problems.examples.take(rows if kept is None else np.searchsorted(kept, rows))
    if request.classes.single_label:
        (predicted,) = calculate([predicted_class(examples.layout)], examples.columns)
        return examples.classes[predicted]
    alone = problems.regrouped(examples, np.arange(len(rows)), problems.frame_group[rows])
    cells = request.binary.cells()
    (kind,) = engine.evaluate(alone, [per_class((cells.fp + 2 * cells.fn).fill_null(0))])
    return pl.Series([None, "fp", "fn"])[kind.astype(int)]
