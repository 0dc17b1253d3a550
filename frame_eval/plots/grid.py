"""Round, evenly spaced thresholds that span the scores."""

import math

from frame_eval.plots.call import Call, ends_of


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
