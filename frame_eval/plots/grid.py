"""Round, evenly spaced thresholds that span the scores."""

import math

import polars as pl

from frame_eval.plots.call import Call


def score_range(call: Call) -> tuple[float, float]:
    """The least and the greatest score, which a thinned sweep always keeps."""
    return _ends(call.table("sweep", max_points=2)["threshold"])


def finite(call: Call, ends: tuple[float, float]) -> tuple[float, float]:
    """In place of an infinite end, a score near it."""
    if all(map(math.isfinite, ends)):
        return ends
    scores = call.table("sweep", max_points=200)["threshold"]
    return _ends(scores.filter(scores.is_finite()))


def are_probabilities(low: float, high: float) -> bool:
    return low >= 0 and high <= 1


def spanning(low: float, high: float, most_steps: int) -> list[float]:
    """From `low` or below to `high` or above, in steps of 1, 2 or 5 times a power of ten."""
    least = ((high - low) or abs(high) or 1) / max(most_steps - 2, 1)
    power = math.floor(math.log10(least))
    step = next(m * 10.0**power for m in (1, 2, 5, 10) if m * 10.0**power >= least)
    first = math.floor(low / step)
    steps = range(first, max(math.ceil(high / step), first + 1) + 1)
    return sorted({round(k * step, 1 - power) for k in steps})


def _ends(scores: pl.Series) -> tuple[float, float]:
    values = scores.to_numpy()
    return (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
