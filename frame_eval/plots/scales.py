"""Logarithmic axes for rare positives, and grids of round thresholds."""

import math
from typing import Any

import altair as alt
import numpy as np
import polars as pl

from frame_eval.formula.scoring import Scale
from frame_eval.plots.call import Call, min_max

# Below this share of positives, a linear axis leaves most rows in one corner.
RARE = 0.05
NOTE = "Positives are rare, so the horizontal axis is logarithmic."


def median_prevalence(shares: pl.Series) -> float:
    """The median over the curves that have a positive, or 0.5 if none has."""
    nonzero = shares.filter(shares > 0).to_numpy()
    return float(np.median(nonzero)) if len(nonzero) else 0.5


def has_rare_positives(call: Call) -> bool:
    return median_prevalence(call.prevalences) < RARE


def steps(low: float, high: float, count: int) -> list[float]:
    """Rounded values from about `low` to about `high`, evenly spaced on a logarithmic axis."""
    digits = 2 + math.ceil(math.log10(max(count / (20 * math.log10(high / low)), 1)))
    return sorted({float(f"{step:.{digits}g}") for step in np.geomspace(low, high, count)})


def decade_below(value: float) -> float:
    return float(f"1e{math.floor(math.log10(value))}")


def log_scale(low: float, high: float) -> alt.Scale:
    """A logarithmic scale that clamps values outside its domain, such as 0."""
    return alt.Scale(type="log", domain=[low, high], nice=False, clamp=True)


def ticks(low: float, high: float, spec: str = "~g") -> dict[str, Any]:
    """Axis properties for a few round ticks. By default Vega puts nine in each decade."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    multiples = (1, 3) if high / low < 500 else (1,)
    values = [float(f"{m}e{p}") for p in powers[:: -(1 + len(powers) // 8)] for m in multiples]
    values = sorted(value for value in values if low <= value <= high)
    # With a small tickCount, Vega would drop some of these.
    return {"values": values, "format": spec, "tickCount": 99}


def log_grid(call: Call, most_steps: int) -> list[float] | None:
    """Log-spaced thresholds if positives are rare and most scores are near 0; otherwise None."""
    is_plain = set(call.request.layout.scoring.scales) <= {Scale.PLAIN}
    if not (is_plain and call.has_unit_scores and has_rare_positives(call)):
        return None
    table = call.table("sweep", metrics="alert_rate", max_points=200)
    table = table.filter(pl.col("threshold") > 0)
    median, high = min_max(table.filter(pl.col("alert_rate") <= 0.5)["threshold"])
    if not 0 < median < high / 20:
        return None
    low, _ = min_max(table.filter(pl.col("alert_rate") <= 0.995)["threshold"])
    low = decade_below(max(low, high / 1e7))
    return steps(low, min(1.1 * high, 1), max(most_steps, 2))


def linear_grid(call: Call, most_steps: int) -> list[float]:
    """Evenly spaced thresholds that cover all the scores, in round steps such as 0.02 or 50."""
    low, high = call.score_range
    if math.isinf(low) or math.isinf(high):
        # An axis cannot reach infinity, so it ends at a finite score near that end.
        scores = call.table("sweep", max_points=200)["threshold"]
        low, high = min_max(scores.filter(scores.is_finite()))
    least = ((high - low) or abs(high) or 1) / max(most_steps - 2, 1)
    power = math.floor(math.log10(least))
    step = next(m * 10.0**power for m in (1, 2, 5, 10) if m * 10.0**power >= least)
    first = math.floor(low / step)
    steps = range(first, max(math.ceil(high / step), first + 1) + 1)
    return sorted({round(k * step, 1 - power) for k in steps})
