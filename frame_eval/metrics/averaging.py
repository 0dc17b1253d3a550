"""From a metric of binary problems to a value per class, or one for all classes."""

from dataclasses import replace

from frame_eval.formula.binary import CELL_NAMES, Cells, sole
from frame_eval.formula.classes import Classes, View, each, whole
from frame_eval.formula.term import UNITY, Term, defined
from frame_eval.metrics.registry import REGISTRY, Metric


def is_cell(metric: Metric) -> bool:
    return metric.name in CELL_NAMES and metric.formula is REGISTRY[metric.name].formula


def is_whole(metric: Metric, classes: Classes, average: str | None) -> bool:
    """Whether the metric judges a single-label problem as a whole, not class by class."""
    has_form = metric.whole is not None or metric.family == "multiclass"
    return has_form and classes.single_label and average is not None


def averaged(metric: Metric, classes: Classes, average: str | None) -> Term:
    """The metric under an average. With None, and for a binary frame, a value per class."""
    if average is None:
        return _per_class(metric, classes)
    if is_whole(metric, classes, average):
        return replace(metric, formula=metric.whole or metric.formula).on(classes)
    if average == "micro" or is_cell(metric):
        if metric.family == "count":
            return metric.on(pooled(classes.cells()))
        return whole(metric.of(classes.binary), View.POOLED)
    value = _for_average(metric, classes)
    if average == "macro":
        return classes.macro(value)
    support = classes.support().filter(defined(value) & (classes.support() > 0))
    return (value * support).sum() / support.sum()


def class_shares(metric: Metric, classes: Classes, average: str) -> Term:
    """Each class's share of a macro or weighted average; null for one that is left out."""
    support = classes.support()
    counts = defined(_for_average(metric, classes)) & (support > 0)
    weight = (UNITY if average == "macro" else support).filter(counts)
    return weight / weight.sum()


def _for_average(metric: Metric, classes: Classes) -> Term:
    value = _per_class(metric, classes)
    if metric.if_undefined is None:
        return value
    return value.fill_null(metric.if_undefined).filter(defined(classes.cells().tp))


def trials_of(metric: Metric, classes: Classes, average: str | None) -> Term:
    """The denominator of a proportion: of each class, or of a single-label problem as a whole."""
    assert metric.trials is not None
    if metric.family == "multiclass":
        return metric.trials(classes)
    return metric.trials(classes.cells()) if average is None else classes.support().sum()


def _per_class(metric: Metric, classes: Classes) -> Term:
    if metric.family == "count" and classes.single_label:
        return metric.on(classes.cells())
    return each(metric.of(classes.binary))


def pooled(c: Cells) -> Cells:
    # A class with no threshold has no cells, and a sum without it would pass for the total.
    complete = (~defined(c.tp)).sum() == 0
    tp, fp, fn, tn = (cell.sum().filter(complete) for cell in (c.tp, c.fp, c.fn, c.tn))
    threshold = c.threshold if c.threshold.rows is None else sole(c.threshold)
    return Cells(tp, fp, fn, tn, threshold, c.weighted, scoring=c.scoring)
