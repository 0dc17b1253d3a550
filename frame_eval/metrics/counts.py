"""Metrics of the four cells of a confusion matrix."""

import math
from dataclasses import replace

from frame_eval.errors import number
from frame_eval.formula.binary import Cells
from frame_eval.formula.classes import Classes
from frame_eval.formula.term import Term, where
from frame_eval.metrics.registry import metric


@metric("count", upper=math.inf)
def tp(c: Cells) -> Term:
    """True positives: positives that were flagged.

    Formula: TP
    Use: Sizing what a threshold catches.
    """
    return c.tp


@metric("count", upper=math.inf, higher_is_better=False)
def fp(c: Cells) -> Term:
    """False positives: negatives that were flagged.

    Formula: FP
    Use: Sizing the false alarms.
    """
    return c.fp


@metric("count", upper=math.inf, higher_is_better=False)
def fn(c: Cells) -> Term:
    """False negatives: positives that were missed.

    Formula: FN
    Use: Sizing the misses.
    """
    return c.fn


@metric("count", upper=math.inf)
def tn(c: Cells) -> Term:
    """True negatives: negatives that were passed.

    Formula: TN
    Use: Completing a confusion matrix.
    """
    return c.tn


@metric("count", higher_is_better=None, trials=lambda c: c.n)
def prevalence(c: Cells) -> Term:
    """The share of rows that are positive.

    Formula: (TP + FN) / n
    Use: The precision and AP of a model that guesses.
    """
    return c.positives / c.n


@metric("count", higher_is_better=None, trials=lambda c: c.n)
def alert_rate(c: Cells) -> Term:
    """The share of rows that are flagged.

    Formula: (TP + FP) / n
    Use: Keeping to a review budget.
    """
    return c.flagged / c.n


def _whole_accuracy(k: Classes) -> Term:
    return k.cells().tp.sum() / k.cells().positives.sum()


@metric("count", trials=lambda c: c.n, whole=_whole_accuracy)
def accuracy(c: Cells) -> Term:
    """The share of predictions that are right.

    Formula: (TP + TN) / n
    Use: Classes of like size, and errors of like cost.
    """
    return (c.tp + c.tn) / c.n


def _whole_error_rate(k: Classes) -> Term:
    return k.cells().fn.sum() / k.cells().positives.sum()


@metric("count", higher_is_better=False, trials=lambda c: c.n, whole=_whole_error_rate)
def error_rate(c: Cells) -> Term:
    """The share of predictions that are wrong.

    Formula: (FP + FN) / n
    Use: As accuracy, when that is close to 1.
    """
    return (c.fp + c.fn) / c.n


@metric("count", aliases=("ppv",), trials=lambda c: c.flagged, if_undefined=0)
def precision(c: Cells) -> Term:
    """The share of flagged rows that are positive.

    Formula: TP / (TP + FP)
    Undefined: Nothing is flagged.
    Use: False alarms are costly.
    """
    return c.tp / c.flagged


@metric("count", aliases=("sensitivity", "tpr"), trials=lambda c: c.positives)
def recall(c: Cells) -> Term:
    """The share of positives that are flagged.

    Formula: TP / (TP + FN)
    Undefined: No positives.
    Use: Misses are costly.
    """
    return c.tp / c.positives


@metric("count", aliases=("tnr",), trials=lambda c: c.negatives)
def specificity(c: Cells) -> Term:
    """The share of negatives that are passed.

    Formula: TN / (FP + TN)
    Undefined: No negatives.
    Use: Beside recall, for a view that prevalence does not move.
    """
    return c.tn / c.negatives


@metric("count", higher_is_better=False, trials=lambda c: c.negatives)
def fpr(c: Cells) -> Term:
    """False positive rate: the share of negatives that are flagged.

    Formula: FP / (FP + TN)
    Undefined: No negatives.
    Use: Comparing the burden of false alarms between groups.
    """
    return c.fp / c.negatives


@metric("count", higher_is_better=False, trials=lambda c: c.positives)
def fnr(c: Cells) -> Term:
    """False negative rate: the share of positives that are missed.

    Formula: FN / (TP + FN)
    Undefined: No positives.
    Use: Comparing misses between groups.
    """
    return c.fn / c.positives


@metric("count", trials=lambda c: c.passed)
def npv(c: Cells) -> Term:
    """Negative predictive value: the share of passed rows that are negative.

    Formula: TN / (TN + FN)
    Undefined: Everything is flagged.
    Use: Judging how safe it is to rule a row out.
    """
    return c.tn / c.passed


@metric("count")
def fbeta(c: Cells, beta: float) -> Term:
    """The harmonic mean of precision and recall, with recall beta times as important.

    Formula: (1 + β²) TP / ((1 + β²) TP + FP + β² FN)
    Undefined: No positives and nothing flagged.
    Use: One number when one kind of error matters more.
    """
    square = number("beta", beta, 0, math.inf, ends=False) ** 2
    return (1 + square) * c.tp / ((1 + square) * c.tp + c.fp + square * c.fn)


@metric("count")
def f1(c: Cells) -> Term:
    """The harmonic mean of precision and recall.

    Formula: 2 TP / (2 TP + FP + FN)
    Undefined: No positives and nothing flagged.
    Use: One number when true negatives do not matter.
    """
    return fbeta.formula(c, 1)


@metric("count")
def fowlkes_mallows(c: Cells) -> Term:
    """The geometric mean of precision and recall.

    Formula: √(precision · recall)
    Undefined: No positives, or nothing flagged.
    Use: As F1, with a milder penalty on imbalance between the two.
    """
    return (precision.on(c) * recall.on(c)).sqrt()


@metric("count")
def jaccard(c: Cells) -> Term:
    """The overlap of the flagged rows and the positives, over their union.

    Formula: TP / (TP + FP + FN)
    Undefined: No positives and nothing flagged.
    Use: Segmentation and tagging, where it is called IoU.
    """
    return c.tp / (c.flagged + c.fn)


def _whole_balanced_accuracy(k: Classes) -> Term:
    return k.macro(recall.on(k.cells())).filter((k.support() > 0).sum() > 1)


@metric("count", whole=_whole_balanced_accuracy, macro_of=recall)
def balanced_accuracy(c: Cells) -> Term:
    """The mean of the classes' recalls.

    Formula: (recall + specificity) / 2
    Undefined: One class only.
    Use: Accuracy when the classes differ in size.
    """
    return (recall.on(c) + specificity.on(c)) / 2


def _correlation(covariance: Term, actual_variance: Term, predicted_variance: Term) -> Term:
    # In this order a perfect model scores exactly 1, and no product of four weights overflows.
    return covariance / actual_variance * (actual_variance / predicted_variance).sqrt()


def _determinant(c: Cells) -> Term:
    return c.tp * c.tn - c.fp * c.fn


def _scaled(c: Cells) -> Cells:
    return replace(c.with_four(cell / c.scale for cell in c.four), weighted=False)


def _invalid(c: Cells) -> Term:
    """The examples predicted as no class: false negatives with no matching false positive."""
    return c.fn.sum() - c.fp.sum()


def _whole_mcc(k: Classes) -> Term:
    c = _scaled(k.cells())
    predicted_variance = (c.flagged * (c.flagged.sum() - c.flagged)).sum()
    if k.has_invalid:
        predicted_variance += 2 * _invalid(c) * c.flagged.sum()
    actual_variance = (c.positives * c.negatives).sum()
    return _correlation(_determinant(c).sum(), actual_variance, predicted_variance)


@metric("count", lower=-1, whole=_whole_mcc)
def mcc(c: Cells) -> Term:
    """Matthews' correlation between labels and predictions.

    Formula: (TP · TN - FP · FN) / √((TP + FP)(TP + FN)(TN + FP)(TN + FN))
    Undefined: One class only, among the labels or the predictions.
    Use: One number that needs all four cells to be good.
    """
    c = _scaled(c)
    return _correlation(_determinant(c), c.positives * c.negatives, c.flagged * c.passed)


def _whole_kappa(k: Classes) -> Term:
    c = _scaled(k.cells())
    by_chance = (c.flagged * c.negatives).sum()
    if k.has_invalid:
        by_chance += _invalid(c) * c.positives.sum()
    return _determinant(c).sum() / by_chance


@metric("count", lower=-1, whole=_whole_kappa)
def kappa(c: Cells) -> Term:
    """Cohen's kappa: agreement beyond what chance would give.

    Formula: (accuracy - chance) / (1 - chance)
    Undefined: Labels and predictions are all one class.
    Use: Comparing two raters, or a model with a rater.
    """
    c = _scaled(c)
    return 2 * _determinant(c) / (c.flagged * c.negatives + c.positives * c.passed)


@metric("count", lower=-1)
def youden_j(c: Cells) -> Term:
    """Youden's J: the height of the ROC above the diagonal.

    Formula: recall - FPR
    Undefined: One class only.
    Use: Choosing a threshold when no costs are known.
    """
    return recall.on(c) - fpr.on(c)


@metric("count", upper=math.inf)
def lift(c: Cells) -> Term:
    """How many times richer in positives the flagged rows are than all rows.

    Formula: precision / prevalence
    Undefined: No positives, or nothing flagged.
    Use: Targeting a campaign.
    """
    return precision.on(c) / prevalence.on(c)


@metric("count", upper=math.inf)
def lr_pos(c: Cells) -> Term:
    """Positive likelihood ratio: what a flag multiplies the odds by.

    Formula: recall / FPR
    Undefined: No positives, or no false positives.
    Use: Diagnostic tests that rule in.
    """
    return recall.on(c) / fpr.on(c)


@metric("count", upper=math.inf, higher_is_better=False)
def lr_neg(c: Cells) -> Term:
    """Negative likelihood ratio: what a pass multiplies the odds by.

    Formula: FNR / specificity
    Undefined: No positives, or no true negatives.
    Use: Diagnostic tests that rule out.
    """
    return fnr.on(c) / specificity.on(c)


@metric("count", lower=-math.inf)
def net_benefit(c: Cells) -> Term:
    """True positives per row, less false positives priced at the threshold's odds.

    Formula: TP / n - FP / n · t / (1 - t)
    Undefined: The threshold t is outside [0, 1), or differs within the group.
    Use: Decision curves: whether acting on the model beats acting on all or none.
    """
    t = c.scoring.probability(c.threshold)
    t = t.filter((t >= 0) & (t < 1))
    odds = where(c.threshold == math.inf, 0, t / (1 - t))  # flagging nothing is worth 0
    return (c.tp - c.fp * odds) / c.n


@metric("count", upper=math.inf, higher_is_better=False)
def cost(c: Cells, fp: float | str, fn: float | str) -> Term:
    """The total cost of the errors. Each price is a number, or the name of a column of amounts.

    Formula: fp · FP + fn · FN
    Use: Choosing a threshold when errors have prices.
    """
    of_fp = c.amounts(fp).fp if isinstance(fp, str) else _price("fp", fp) * c.fp
    of_fn = c.amounts(fn).fn if isinstance(fn, str) else _price("fn", fn) * c.fn
    return of_fp + of_fn


def _price(name: str, value: object) -> float:
    return number(f"{name}, unless it is a column's name,", value, 0, 1e100)


@metric("count")
def amount_recall(c: Cells, column: str) -> Term:
    """The share of the positives' amount that is flagged.

    Formula: Σ amount over TP / Σ amount over TP and FN
    Undefined: The positives' amounts sum to 0.
    Use: The share of the money at risk that is caught.
    """
    return recall.on(c.amounts(column))
