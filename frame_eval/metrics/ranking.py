"""Ranking and retrieval metrics, computed from the sweep.

A sum with `pos` as a factor is fastest, because it skips the scores that have no positive.
"""

import math

from frame_eval.errors import number, whole_number
from frame_eval.formula.binary import Sweep
from frame_eval.formula.bins import MAX_BINS, steps_reached
from frame_eval.formula.columns import RELEVANCE, WEIGHT
from frame_eval.formula.term import Term, apply, cum_max, cum_sum
from frame_eval.metrics.counts import fnr, fpr, precision, recall
from frame_eval.metrics.registry import metric


def _pairs(s: Sweep) -> Term:
    return (s.pos * (s.negatives / s.scale)).sum()


def _negatives_beaten(s: Sweep) -> Term:
    """The negatives that a positive at this score outranks, a tie counting half."""
    return s.tn + s.neg / 2


def _auc_gradient(s: Sweep) -> tuple[Term, Term]:
    s = s.ranked
    auc, positives_ahead = roc_auc.on(s), s.tp - s.pos / 2
    return (
        (_negatives_beaten(s) / s.negatives - auc) / s.positives,
        (positives_ahead / s.positives - auc) / s.negatives,
    )


@metric("ranking", aliases=("auc",), gradient=_auc_gradient, interval="auc")
def roc_auc(s: Sweep) -> Term:
    """The chance that a positive outranks a negative, a tie counting half.

    Formula: The area under the ROC
    Undefined: One class only.
    Use: Comparing rankings, whatever the threshold and the prevalence.
    """
    s = s.ranked
    return (s.pos * (_negatives_beaten(s) / s.scale)).sum() / _pairs(s)


@metric("ranking", lower=-1, rescales=roc_auc)
def gini(s: Sweep) -> Term:
    """ROC AUC rescaled so that guessing scores 0.

    Formula: 2 AUC - 1
    Undefined: One class only.
    Use: Credit scoring, where it is the custom.
    """
    return 2 * roc_auc.on(s) - 1


@metric("ranking", higher_is_better=None)
def tied_pairs(s: Sweep) -> Term:
    """The share of positive-negative pairs whose scores tie.

    Formula: The sum over scores of positives x negatives, over all such pairs
    Undefined: One class only.
    Use: The AUC before the scores were rounded is within half of it.
    """
    s = s.ranked
    return (s.pos * (s.neg / s.scale)).sum() / _pairs(s)


@metric("ranking", interval="ks")
def ks(s: Sweep) -> Term:
    """Kolmogorov-Smirnov: the widest gap between the two classes' score distributions.

    Formula: The largest abs(TPR - FPR)
    Undefined: One class only.
    Use: How well the best single cut separates the classes.
    """
    return (recall.on(s.ranked) - fpr.on(s.ranked)).abs().max()


@metric("ranking", higher_is_better=False, interval="eer")
def eer(s: Sweep) -> Term:
    """Equal error rate: where the ROC, drawn with straight lines, has FPR = FNR.

    Formula: FPR at that crossing
    Undefined: One class only.
    Use: Verification: speakers, faces, signatures.
    """
    s = s.ranked
    rise, run = s.pos / s.positives, s.neg / s.negatives
    crossing = (fpr.on(s) * rise + fnr.on(s) * run) / (rise + run)
    # Segments past the crossing are clipped to their start, so the minimum is the crossing.
    return crossing.clip(fpr.on(s) - run).filter(fpr.on(s) >= fnr.on(s)).min()


@metric("ranking", lower=-math.inf, upper=math.inf, higher_is_better=None)
def eer_threshold(s: Sweep) -> Term:
    """The score at which FPR and FNR are closest; the highest, if several are.

    Formula: The score with the least abs(FPR - FNR)
    Undefined: One class only.
    Use: A threshold that treats both classes alike.
    """
    gap = (fpr.on(s) - fnr.on(s)).abs()
    return s.scoring.own(s.threshold.filter(gap <= gap.min() + 1e-14).max())


def _ap_gradient(s: Sweep) -> tuple[Term, Term]:
    # A case is flagged with every positive at or below its score, and moves that one's precision.
    share = s.pos / s.flagged
    diluted = cum_sum(share * precision.on(s), reverse=True)
    direct, positives = precision.on(s).fill_null(0) - average_precision.on(s), s.ranked.positives
    return (direct + cum_sum(share, reverse=True) - diluted) / positives, -diluted / positives


@metric("ranking", aliases=("ap",), gradient=_ap_gradient, interval="ap")
def average_precision(s: Sweep) -> Term:
    """The mean precision at the positives: the area under the stepped PR curve.

    Formula: Σ precision · Δrecall
    Undefined: No positives.
    Use: Comparing rankings when positives are rare.
    """
    return (s.pos * precision.on(s)).sum() / s.pos.sum()


@metric("ranking")
def interpolated_ap(s: Sweep, points: int | None = None) -> Term:
    """AP with each precision raised to the best at that recall or more.

    Formula: Σ best precision · Δrecall, or its mean on a grid of `points` recalls
    Undefined: No positives.
    Use: Matching VOC 2007 (11 points), COCO (101) or later VOC (no grid).
    """
    best = cum_max(precision.on(s), reverse=True)
    if points is None:
        return (s.pos * best).sum() / s.pos.sum()
    steps = whole_number("points", points, 2, MAX_BINS + 1) - 1
    reached = steps_reached(recall.on(s), steps)
    newly_reached = reached - steps_reached((s.tp - s.pos) / s.positives, steps)
    total = best.max().fill_null(0) + (newly_reached * best).sum()
    return (total / points).filter(s.pos.sum() > 0)


@metric("ranking")
def partial_auc(s: Sweep, max_fpr: float, standardize: bool = False) -> Term:
    """The area under the ROC up to a false positive rate.

    Formula: That area; standardised (McClish), guessing scores 0.5 and perfection 1
    Undefined: One class only.
    Use: Only low false positive rates are acceptable.
    """
    s = s.ranked
    limit = 1.0 if max_fpr == 1 else number("max_fpr", max_fpr, 0, 1, ends=False)
    width = (limit * s.negatives - (s.fp - s.neg)).clip(0, s.neg)
    area = (width / s.scale * (s.tp - s.pos + s.pos * (width / s.neg) / 2)).sum() / _pairs(s)
    chance = limit**2 / 2
    return (1 + (area - chance) / (limit - chance)) / 2 if standardize else area


def at_least(value: Term, floor: float) -> Term:
    """Test a lower bound, with a tolerance for rounding in weights."""
    return value >= floor - abs(floor) * 1e-13


def at_most(value: Term, ceiling: float) -> Term:
    return value <= ceiling + abs(ceiling) * 1e-13


@metric("ranking")
def recall_at_fpr(s: Sweep, fpr: float) -> Term:
    """The best recall among thresholds with at most this false positive rate.

    Formula: max recall where FPR ≤ fpr; 0 if only flagging nothing qualifies
    Undefined: One class only.
    Use: A fixed tolerance for false alarms.
    """
    allowed = at_most(s.fp / s.negatives, number("fpr", fpr, 0, 1))
    return (recall.on(s) * allowed).max().fill_null(0).filter(_pairs(s.ranked) > 0)


@metric("ranking")
def recall_at_alert_rate(s: Sweep, rate: float, amount: str | None = None) -> Term:
    """The best recall, of rows or of `amount`, among thresholds that flag at most this share.

    Formula: max recall where alert rate ≤ rate; 0 if only flagging nothing qualifies
    Undefined: No positives.
    Use: A fixed capacity for reviews, or the capture rate of the top decile.
    """
    allowed = at_most(s.flagged / s.n, number("rate", rate, 0, 1))
    s = s if amount is None else s.amounts(amount)
    best = (recall.on(s) * allowed).max().fill_null(0).filter(s.pos.sum() != 0)
    return best if amount is None else best.clip(0)  # flagging nothing beats a negative share


@metric("ranking", higher_is_better=False, biased=True)
def min_dcf(s: Sweep, p_target: float, c_miss: float = 1, c_fa: float = 1) -> Term:
    """The least detection cost, as a share of the cost of flagging all or nothing.

    Formula: min (m FNR + f FPR) / min(m, f), with m = c_miss p_target and f = c_fa (1 - p_target)
    Undefined: One class only.
    Use: Speaker verification, as NIST and VoxCeleb report it.
    """
    prior = number("p_target", p_target, 0, 1, ends=False)
    miss = number("c_miss", c_miss, 0, ends=False) * prior
    false_alarm = number("c_fa", c_fa, 0, ends=False) * (1 - prior)
    least_cost = (miss * fnr.on(s) + false_alarm * fpr.on(s)).min()
    least_cost = least_cost.fill_null(miss).filter(_pairs(s.ranked) > 0)
    return least_cost.clip(upper_bound=miss) / min(miss, false_alarm)


@metric("ranking")
def recall_at_precision(s: Sweep, precision: float) -> Term:
    """The best recall among thresholds with at least this precision.

    Formula: max recall where precision ≥ the floor
    Undefined: No positives, or no threshold is that precise.
    Use: A promise about the quality of alerts.
    """
    allowed = at_least(s.tp / s.flagged, number("precision", precision, 0, 1))
    return recall.on(s).filter(allowed).max()


@metric("ranking")
def precision_at_recall(s: Sweep, recall: float) -> Term:
    """The best precision among thresholds with at least this recall.

    Formula: max precision where recall ≥ the floor
    Undefined: No positives.
    Use: A promise about how much is caught.
    """
    allowed = at_least(s.tp / s.positives, number("recall", recall, 0, 1))
    return precision.on(s).filter(allowed).max()


@metric("ranking")
def precision_at_k(s: Sweep, k: int) -> Term:
    """The share of positives among the k highest scores, a tie at the cut shared pro rata.

    Formula: positives in the top k / k
    Undefined: Fewer than k rows, unless `missing="unretrieved"`.
    Use: A list of fixed length: recommendations, a day's reviews.
    """
    hits = _hits_in_top(s, whole_number("k", k, 1))
    rows = s.ranked.n.max()
    # Where rows can be unretrieved, the places that a short list leaves empty are misses.
    return (hits / k).filter(at_least(rows, k) if s.complete is None else rows > 0)


def _hits_in_top(s: Sweep, k: int) -> Term:
    """The positives among the k highest scores, a tie at the cut shared pro rata."""
    # The weight above the cut is read at a higher score. Subtraction would lose small weights.
    is_above = s.flagged < k
    hits, taken = (cell.filter(is_above).max().fill_null(0) for cell in (s.tp, s.flagged))
    is_cut = s.threshold == s.threshold.filter(~is_above).max()
    return hits + (k - taken) * (s.pos / (s.pos + s.neg)).filter(is_cut).max().fill_null(0)


MAX_DISCOUNTED_RANK = 10_000_000


def discounts_up_to(rank: Term, k: int) -> Term:
    """The sum of 1 / log2(r + 1) over the ranks r up to this one, and up to k at most."""
    return apply("discounts_up_to", rank.clip(0, k), value=k)


def _tied(s: Sweep) -> Term:
    return s.pos + s.neg


def _ahead(s: Sweep) -> Term:
    return s.flagged - _tied(s)


def _share_in_top(s: Sweep, k: int) -> Term:
    """The fraction of the tie at each score that lies among the k highest."""
    return ((whole_number("k", k, 1) - _ahead(s)) / _tied(s)).clip(0, 1)


@metric("ranking")
def recall_at_k(s: Sweep, k: int, amount: str | None = None) -> Term:
    """The share of the positives, or of their `amount`, in the top k, a tie shared pro rata.

    Formula: positives in the top k / positives
    Undefined: No positives.
    Use: How much a list of fixed length finds.
    """
    found = s.pos if amount is None else s.amounts(amount).pos
    return (found * _share_in_top(s, k)).sum() / found.sum()


@metric("ranking")
def ap_at_k(s: Sweep, k: int) -> Term:
    """AP over the top k, a tie at the cut shared pro rata: trec_eval's `map_cut`.

    Formula: Σ precision at each positive in the top k / all positives
    Undefined: No positives.
    Use: MAP@k, with `per=`.
    """
    share = _share_in_top(s, k)
    precision = (s.tp - s.pos + s.pos * share) / s.flagged.clip(upper_bound=k)
    return (s.pos * (share * precision)).sum() / s.pos.sum()


# The value depends on one row, which a third of the bootstrap resamples lack.
@metric("ranking", aliases=("mrr",), needs_whole_rows=True, biased=True)
def reciprocal_rank(s: Sweep) -> Term:
    """One over the rank of the first positive, with tied negatives ahead of it.

    Formula: 1 / that rank; 0 if no positive was retrieved
    Undefined: No positives.
    Use: One right answer is enough. With `per=` it is MRR.
    """
    return (_is_first_hit(s) / (s.fp + 1)).sum().filter(s.pos.sum() > 0)


def _is_first_hit(s: Sweep) -> Term:
    return s.pos * (s.tp == s.pos) / s.pos


@metric("ranking", needs_whole_rows=True, biased=True)
def mrr_at_k(s: Sweep, k: int) -> Term:
    """The reciprocal rank, or 0 if the first positive is past rank k.

    Formula: 1 / the first positive's rank, with tied negatives ahead of it, if that is at most k
    Undefined: No positives.
    Use: MRR@k, with `per=`.
    """
    is_hit = _is_first_hit(s) * (s.fp < whole_number("k", k, 1))
    return (is_hit / (s.fp + 1)).sum().filter(s.pos.sum() > 0)


@metric("ranking", needs_whole_rows=True, biased=True)
def hit_rate_at_k(s: Sweep, k: int) -> Term:
    """Whether a positive is in the top k, with tied negatives ahead of it.

    Formula: 1 if the first positive's rank is at most k, and otherwise 0
    Undefined: No positives.
    Use: With `per=`, the share of queries or users that get a good result.
    """
    reciprocal = mrr_at_k.formula(s, k)
    return (reciprocal > 0).filter(reciprocal >= 0)


@metric("ranking", needs_whole_rows=True)
def ndcg_at_k(s: Sweep, k: int, exponential: bool = False) -> Term:
    """Normalised discounted cumulative gain, with ties averaged.

    A positive gains 1. With `fe.graded`, a row gains its grade, or 2^grade - 1 if `exponential`.

    Formula: Σ gain / log2(rank + 1) over the top k / the same of the best order
    Undefined: No positives or, with `fe.graded`, no grade above 0.
    Use: A list whose first places matter most.
    """
    k = whole_number("k", k, 1, MAX_DISCOUNTED_RANK)
    of_tie = discounts_up_to(s.flagged, k) - discounts_up_to(_ahead(s), k)
    if not s.graded:
        return (s.pos * (of_tie / _tied(s))).sum() / discounts_up_to(s.pos.sum(), k)
    gain = 2**RELEVANCE - 1 if exponential else RELEVANCE
    gained = s.sums_of(gain).pos if s.graded == "positives" else _tied(s.sums_of(gain))
    return (gained * (of_tie / _tied(s))).sum() / apply("ideal_gain", gain, WEIGHT, value=k).sum()
