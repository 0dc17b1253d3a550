"""Metrics that exist only where each example has one of several classes."""

from frame_eval.errors import whole_number
from frame_eval.formula.classes import Classes, View, each, whole
from frame_eval.formula.columns import SCORE
from frame_eval.formula.term import ONE, Term
from frame_eval.metrics.ranking import roc_auc
from frame_eval.metrics.registry import metric


@metric("multiclass")
def roc_auc_ovo(k: Classes) -> Term:
    """Hand and Till's AUC: the mean over every ordered pair of classes.

    Formula: The mean of AUC(class i against class j)
    Undefined: Fewer than two classes occur.
    Use: A multiclass AUC that class sizes do not move.
    """
    # When all classes weigh the same, one against the rest is the mean of one against each.
    return k.macro(each(roc_auc.of(k.binary), View.BALANCED))


@metric("multiclass", trials=lambda classes: whole(classes.binary.total(ONE), View.RANK))
def top_k_accuracy(classes: Classes, k: int) -> Term:
    """The share of examples whose class is among the k highest scores; first listed wins a tie.

    Formula: mean(rank of the true class ≤ k)
    Use: The user is shown k suggestions.
    """
    p = classes.binary
    hits = p.total(SCORE < whole_number("k", k, 1))
    return whole(hits, View.RANK) / whole(p.total(ONE), View.RANK)
