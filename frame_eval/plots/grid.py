"""Round thresholds that span the scores, evenly spaced on their axis."""

import math

import polars as pl

from frame_eval.formula.scoring import Scale
from frame_eval.plots import rarity
from frame_eval.plots.call import Call, ends_of


def logarithmic(call: Call, most_steps: int) -> list[float] | None:
    """For the probabilities of a rare event, where most crowd near 0; otherwise None."""
    is_plain = set(call.request.layout.scoring.scales) <= {Scale.PLAIN}
    if not (is_plain and call.has_unit_scores and rarity.are_rare(call.positive_shares)):
        return None
    table = call.table("sweep", metrics="alert_rate", max_points=200)
    table = table.filter(pl.col("threshold") > 0)
    median, high = ends_of(table.filter(pl.col("alert_rate") <= 0.5)["threshold"])
    if not 0 < median < high / 20:
        return None
    low, _ = ends_of(table.filter(pl.col("alert_rate") <= 0.995)["threshold"])
    low = rarity.decade_below(max(low, high / 1e7))
    return rarity.steps(low, min(1.1 * high, 1), max(most_steps, 2))


def spanning(call: Call, most_steps: int) -> list[float]:
    """From the least score or below to the greatest or above, in steps such as 0.02 or 50."""
    low, high = call.score_range
    if math.isinf(low) or math.isinf(high):
        # An axis cannot reach infinity, so it ends at a finite score near that end.
        scores = call.table("sweep", max_points=200)["threshold"]
        low, high = ends_of(scores.filter(scores.is_finite()))
    least = ((high - low) or abs(high) or 1) / max(most_steps - 2, 1)
    power = math.floor(math.log10(least))
    step = next(m * 10.0**power for m in (1, 2, 5, 10) if m * 10.0**power >= least)
    first = math.floor(low / step)
    steps = range(first, max(math.ceil(high / step), first + 1) + 1)
    return sorted({round(k * step, 1 - power) for k in steps})
