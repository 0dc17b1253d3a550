"""NDCG's discounts. Their running sum has no closed form, so it is looked up."""

import functools

import numpy as np
from numpy.typing import NDArray

from frame_eval.formula.term import Term, apply

MAX_DISCOUNTED_RANK = 10_000_000


def discounts_up_to(rank: Term, k: int) -> Term:
    """The sum of 1 / log2(r + 1) over the ranks r up to this one, and up to k at most."""
    return apply("discounts_up_to", rank.clip(0, k), value=k)


@functools.lru_cache(maxsize=8)
def summed_discounts(k: int) -> NDArray[np.float64]:
    """That sum, for each rank from 0 to k."""
    return np.append(0, np.cumsum(1 / np.log2(np.arange(2, k + 2))))
