"""The blocks that isotonic regression pools a sweep's scores into."""

import numpy as np

from frame_eval.engines.local.sweep.groupings import Runs
from frame_eval.formula.as_numpy import Array


def isotonic_blocks(pos: Array, neg: Array, runs: Runs) -> Array:
    """Each score's block, numbered from 0 at its group's lowest scores."""
    from scipy.optimize import isotonic_regression

    if not len(pos):
        return pos
    weight = pos + neg
    if not weight.all():  # a score of no weight joins the block above it, or else the highest
        rows = np.flatnonzero(weight)
        known = np.full(len(pos), np.nan)
        known[rows] = isotonic_blocks(pos[rows], neg[rows], runs.among(rows))
        highest = runs.spread(np.nan_to_num(runs.reduce("max", known)))
        return np.fmin(runs.accumulate("min", known), highest)
    relative = weight / runs.spread(runs.reduce("max", weight))
    # With each group shifted below the one before, one call fits all and none pools with another.
    shifted = pos / weight - 2.0 * runs.group
    starts = isotonic_regression(shifted, weights=relative.clip(1e-300), increasing=False).blocks[
        :-1
    ]
    starts = np.unique(starts)
    rate = np.add.reduceat(pos, starts) / np.add.reduceat(weight, starts)
    is_first = np.zeros(len(pos) + 1, bool)
    is_first[starts[1:][~np.isclose(rate[1:], rate[:-1], rtol=1e-12, atol=0)]] = True
    is_first[runs.offsets] = True
    from_top = runs.count_up(is_first[:-1])
    blocks: Array = runs.spread(runs.reduce("max", from_top)) - from_top
    return blocks
