"""One metric's expression, from the arguments of a call."""

import numbers
from collections.abc import Callable
from typing import Any

import polars as pl

from frame_eval.checks.needs import ranges_for, require_no_score_needed
from frame_eval.engines.expressions import formulas
from frame_eval.engines.expressions.cases import checked_cases
from frame_eval.errors import EvalError, number, one_of
from frame_eval.formula.binary import DEFAULT_THRESHOLD, Binary
from frame_eval.formula.columns import ROW_THRESHOLD
from frame_eval.formula.term import as_term
from frame_eval.metrics.averaging import is_cell
from frame_eval.metrics.registry import Metric
from frame_eval.queries.measures import require_no_label
from frame_eval.request.soft import Soft
from frame_eval.request.weights import Counts


def metric_expression(
    metric: Metric,
    score: pl.Expr,
    label: Any,
    weight: Any = None,
    pos_label: Any = None,
    threshold: Any = None,
    missing: Any = "raise",
) -> pl.Expr:
    """The metric of each group's rows, under the score's name."""
    one_of("missing", missing, ["raise", "drop", "unretrieved"])
    options = {"pos_label": pos_label, "missing": missing}
    if has_unretrieved := missing == "unretrieved":
        require_no_score_needed(metric, single_label=False)
    inputs = {"score": score}
    wrappers: dict[str, Callable[[Any], Any]] = {}
    if is_soft := isinstance(label, Soft):
        label, wrappers["label"] = label.reference, Soft
    if label is None:
        require_no_label(metric)
    else:
        inputs["label"] = _as_expression("label", label)
    if are_counts := isinstance(weight, Counts):
        weight, wrappers["weight"] = weight.reference, Counts
    if weighted := weight is not None:
        inputs["weight"] = _as_expression("weight", weight)
    if threshold is None:
        cut = DEFAULT_THRESHOLD
    elif isinstance(threshold, numbers.Number):
        cut = as_term(number("threshold", threshold))
    else:
        cut, inputs["threshold"] = ROW_THRESHOLD, _as_expression("threshold", threshold)

    are_rows, weighted = are_counts or not weighted, weighted or is_soft
    problem = Binary(
        weighted, threshold=cut, are_counts=are_rows, soft=is_soft, has_unretrieved=has_unretrieved
    )
    formula = metric.in_range(metric.of(problem))
    needed = "several classes" if metric.takes_classes else formulas.obstacle(formula)
    if needed:
        raise EvalError(
            f"{metric.name} needs {needed}, so it has no expression. Ask the frame or its group-by"
            " for it, with .eval.metrics(...)."
        )
    ranges = ranges_for({metric.name: metric}, [formula], default_threshold=threshold is None)
    cases = checked_cases(
        inputs, options, wrappers, ranges, formulas.columns_read(formula, weighted)
    )
    value = formulas.value(formula, cases, problem)
    return value.cast(pl.Int64) if is_cell(metric) and are_rows and not is_soft else value


def _as_expression(argument: str, reference: Any) -> pl.Expr:
    if isinstance(reference, str):
        return pl.col(reference)
    if isinstance(reference, pl.Expr):
        return reference
    raise EvalError(
        f"In an expression, {argument} is a column's name or another expression, not"
        f" {type(reference).__name__}."
    )
