"""Averaging: turn a binary metric into a value per class, or into one value for all classes."""

from collections.abc import Callable
from dataclasses import replace

from frame_eval.formula.binary import CELL_NAMES, Cells
from frame_eval.formula.classes import Binarization, Classes, per_class, per_group
from frame_eval.formula.term import UNITY, Term, is_not_null
from frame_eval.metrics.registry import REGISTRY, Metric


def is_cell(metric: Metric) -> bool:
    return metric.name in CELL_NAMES and metric.formula is REGISTRY[metric.name].formula


def is_whole(metric: Metric, classes: Classes, average: str | None) -> bool:
    """Whether the metric is computed on the whole problem, instead of class by class."""
    has_form = metric.takes_classes or (metric.whole is not None and classes.single_label)
    return has_form and average is not None


def averaged(metric: Metric, classes: Classes, average: str | None) -> Term:
    """The metric's term under an average. With None, as for binary data, it is per class."""
    if average is None:
        return _per_class(metric, classes)
    if is_whole(metric, classes, average):
        return replace(metric, formula=metric.whole or metric.formula).on(classes.every)
    if average == "micro" or is_cell(metric):
        if metric.family == "count":
            return metric.on(classes.with_amounts(Classes.pooled))
        return per_group(metric.of(classes.binary), Binarization.MICRO)
    if average == "samples":
        p, value = classes.binary, metric.on(classes.example_cells())
        mean = p.total(value.fill_null(0)) / p.total(is_not_null(value))
        return classes.of_decisions(mean, Binarization.CELLS)
    value = _for_average(metric, classes)
    if average == "macro":
        return classes.macro(value)
    support = classes.support().filter(is_not_null(value) & (classes.support() > 0))
    return (value * support).sum() / support.sum()


def class_shares(metric: Metric, classes: Classes, average: str) -> Term:
    """Each class's share of a macro or weighted average; null for one that is left out."""
    support = classes.support()
    is_included = is_not_null(_for_average(metric, classes)) & (support > 0)
    weight = (UNITY if average == "macro" else support).filter(is_included)
    return weight / weight.sum()


def _for_average(metric: Metric, classes: Classes) -> Term:
    value = _per_class(metric, classes)
    if metric.if_undefined is not None:
        value = value.fill_null(metric.if_undefined).filter(is_not_null(classes.cells().tp))
    return classes.chosen(value)


def trials_of(metric: Metric, classes: Classes, average: str | None) -> Term:
    """The denominator of a proportion: of each class, or of a problem as a whole."""
    assert metric.trials is not None
    if metric.takes_classes:
        return metric.trials(classes)
    return metric.trials(classes.cells()) if average is None else classes.support().sum()


def _per_class(metric: Metric, classes: Classes) -> Term:
    if metric.family == "count" and classes.single_label:
        return metric.on(classes.with_amounts(Classes.cells))
    return per_class(metric.of(classes.binary))


def of_negatives(metric: Metric) -> Metric:
    """The count metric, with the negative class as the positive one."""
    trials = metric.trials
    swapped = _with_formula(metric, lambda c: metric.on(_swapped(c)))
    return replace(swapped, trials=trials and (lambda c: trials(_swapped(c))))


def of_both(metric: Metric, average: str) -> Metric:
    """The count metric averaged over the two classes, by the rules of `averaged`."""

    def pooled(c: Cells) -> Term:
        return metric.on(c.with_four(a + b for a, b in zip(c.four, _swapped(c).four, strict=True)))

    def mean(c: Cells) -> Term:
        total, weights = [], []
        for cells in (c, _swapped(c)):
            value = metric.on(cells)
            value = value if metric.if_undefined is None else value.fill_null(metric.if_undefined)
            weight = UNITY if average == "macro" else cells.positives
            weights.append(weight.filter(is_not_null(value) & (cells.positives > 0)).fill_null(0))
            total.append(weights[-1] * value.fill_null(0))
        return (total[0] + total[1]) / (weights[0] + weights[1])

    if metric.whole is not None:  # it is the same for either class
        return metric
    return _with_formula(metric, pooled if average == "micro" or is_cell(metric) else mean)


def _swapped(c: Cells) -> Cells:
    return c.with_four(reversed(c.four))


def _with_formula(metric: Metric, formula: Callable[[Cells], Term]) -> Metric:
    return Metric(metric.name, "count", formula, metric.lower, metric.upper)
