"""Metrics that exist only where there are several classes."""

from functools import partial

from frame_eval.errors import whole_number
from frame_eval.formula.classes import Binarization, Classes, per_class, per_group
from frame_eval.formula.columns import SCORE
from frame_eval.formula.term import ONE, Term, is_not_null
from frame_eval.metrics.counts import error_rate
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
    return k.macro(per_class(roc_auc.of(k.binary), Binarization.BALANCED))


@metric("multiclass", trials=lambda k: per_group(k.binary.total(ONE), Binarization.RANK))
def top_k_accuracy(classes: Classes, k: int) -> Term:
    """The share of examples whose class is among the k highest scores; first listed wins a tie.

    Formula: mean(rank of the true class ≤ k)
    Use: The user is shown k suggestions.
    """
    p = classes.binary
    hits = p.total(SCORE < whole_number("k", k, 1))
    return per_group(hits, Binarization.RANK) / per_group(p.total(ONE), Binarization.RANK)


def _weighted_kappa(k: Classes, penalty: Term) -> Term:
    p, by_class = k.binary, partial(per_class, binarization=Binarization.DISTANCES)
    observed = by_class(p.total(p.label * penalty)).sum()
    by_chance = (by_class(p.total(p.label)) * by_class(p.mean(penalty))).sum()
    are_graded = by_class((~is_not_null(SCORE)).sum()).sum() == 0
    return (1 - observed / by_chance).filter(are_graded)


@metric("ordinal", lower=-1)
def linear_kappa(k: Classes) -> Term:
    """Cohen's kappa, with each error priced by how many grades it is off.

    Formula: 1 - mean(abs(grade - predicted grade)) / the same by chance
    Undefined: Labels and predictions are all one class, or one of them has no grade.
    Use: Ratings, where a near miss is better than a far one.
    """
    return _weighted_kappa(k, SCORE)


@metric("ordinal", lower=-1)
def quadratic_kappa(k: Classes) -> Term:
    """Cohen's kappa, with each error priced by the square of how many grades it is off.

    Formula: 1 - mean((grade - predicted grade)²) / the same by chance
    Undefined: Labels and predictions are all one class, or one of them has no grade.
    Use: Essay scores and disease stages, where a far miss is much worse.
    """
    return _weighted_kappa(k, SCORE**2)


@metric("multilabel", higher_is_better=False)
def hamming_loss(k: Classes) -> Term:
    """The share of decisions that are wrong, over every example and class.

    Formula: Σ (FP + FN) / Σ n
    Use: Tagging, when each tag counts alike. Predicting no tag scores well if tags are rare.
    """
    return error_rate.on(k.pooled())


@metric("multilabel", trials=lambda k: per_group(k.binary.total(ONE), Binarization.MATCHES))
def exact_match(k: Classes) -> Term:
    """The share of examples that are right on every class: subset accuracy.

    Formula: mean(predicted set = true set)
    Use: Tagging, when one wrong tag spoils the example.
    """
    return k.of_decisions(k.binary.mean(k.binary.label), Binarization.MATCHES)
