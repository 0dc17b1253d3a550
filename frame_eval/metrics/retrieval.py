"""Metrics of a ranked list, as search and recommendation judge it. Each is a sum over positives."""

from frame_eval.errors import whole_number
from frame_eval.formula.binary import Sweep
from frame_eval.formula.term import Term, apply
from frame_eval.metrics.registry import metric

MAX_DISCOUNTED_RANK = 10_000_000


def discounts_up_to(rank: Term, k: int) -> Term:
    """The sum of 1 / log2(r + 1) over the ranks r up to this one, and up to k at most."""
    return apply("discounts_up_to", rank.clip(0, k), value=k)


def _tied(s: Sweep) -> Term:
    return s.pos + s.neg


def _ahead(s: Sweep) -> Term:
    return s.flagged - _tied(s)


def _share_in_top(s: Sweep, k: int) -> Term:
    """How much of the tie at each score lies among the k highest."""
    return ((whole_number("k", k, 1) - _ahead(s)) / _tied(s)).clip(0, 1)


@metric("ranking")
def recall_at_k(s: Sweep, k: int) -> Term:
    """The share of the positives that are in the top k, a tie at the cut shared pro rata.

    Formula: positives in the top k / positives
    Undefined: No positives.
    Use: How much a list of fixed length finds.
    """
    return (s.pos * _share_in_top(s, k)).sum() / s.pos.sum()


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


# The value rests on one row, which a third of the resamples lack.
@metric("ranking", aliases=("mrr",), needs_whole_rows=True, biased=True)
def reciprocal_rank(s: Sweep) -> Term:
    """One over the rank of the first positive, with tied negatives ahead of it.

    Formula: 1 / that rank; 0 if no positive was retrieved
    Undefined: No positives.
    Use: One right answer is enough. With `per=` it is MRR.
    """
    is_first = s.pos * (s.tp == s.pos) / s.pos
    return (is_first / (s.fp + 1)).sum().filter(s.pos.sum() > 0)


@metric("ranking", needs_whole_rows=True)
def ndcg_at_k(s: Sweep, k: int) -> Term:
    """Normalised discounted cumulative gain: a positive gains 1, and ties are averaged.

    Formula: Σ 1 / log2(rank + 1) over the positives in the top k / the same of the best order
    Undefined: No positives.
    Use: A list whose first places matter most.
    """
    k = whole_number("k", k, 1, MAX_DISCOUNTED_RANK)
    of_tie = discounts_up_to(s.flagged, k) - discounts_up_to(_ahead(s), k)
    return (s.pos * (of_tie / _tied(s))).sum() / discounts_up_to(s.pos.sum(), k)
