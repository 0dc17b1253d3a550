"""A binary problem read as two classes. Each value is one more metric of its four cells."""

from collections.abc import Callable
from dataclasses import replace

from frame_eval.formula.binary import Cells
from frame_eval.formula.term import UNITY, Term, defined
from frame_eval.metrics.averaging import is_cell
from frame_eval.metrics.registry import Metric


def of_negatives(metric: Metric) -> Metric:
    """The count metric, with the negative class as the positive one."""
    trials = metric.trials
    swapped = _with_formula(metric, lambda c: metric.on(_swapped(c)))
    return replace(swapped, trials=trials and (lambda c: trials(_swapped(c))))


def of_both(metric: Metric, average: str) -> Metric:
    """The count metric's average over the two classes, by the rules of `averaged`."""

    def pooled(c: Cells) -> Term:
        return metric.on(c.with_four(a + b for a, b in zip(c.four, _swapped(c).four, strict=True)))

    def mean(c: Cells) -> Term:
        total, weights = [], []
        for cells in (c, _swapped(c)):
            value = metric.on(cells)
            value = value if metric.if_undefined is None else value.fill_null(metric.if_undefined)
            weight = UNITY if average == "macro" else cells.positives
            weights.append(weight.filter(defined(value) & (cells.positives > 0)).fill_null(0))
            total.append(weights[-1] * value.fill_null(0))
        return (total[0] + total[1]) / (weights[0] + weights[1])

    if metric.whole is not None:  # it is the same for either class
        return metric
    return _with_formula(metric, pooled if average == "micro" or is_cell(metric) else mean)


def _swapped(c: Cells) -> Cells:
    return c.with_four(reversed(c.four))


def _with_formula(metric: Metric, formula: Callable[[Cells], Term]) -> Metric:
    return Metric(metric.name, "count", formula, metric.lower, metric.upper)
