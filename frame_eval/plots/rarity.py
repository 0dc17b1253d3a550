"""When positives are rare, and the logarithmic axes that such data needs."""

import math
from typing import Any

import altair as alt
import numpy as np
import polars as pl

# Below this share of positives, a linear axis leaves most rows in one corner.
RARE = 0.05
NOTE = "Positives are rare, so the horizontal axis is logarithmic."


def typical(shares: pl.Series) -> float:
    """The median over the curves, less those with no positive."""
    some = shares.filter(shares > 0).to_numpy()
    return float(np.median(some)) if len(some) else 0.5


def are_rare(shares: pl.Series) -> bool:
    return typical(shares) < RARE


def steps(low: float, high: float, count: int) -> list[float]:
    """Short numbers from about `low` to about `high`, evenly spaced on a logarithmic axis."""
    digits = 2 + math.ceil(math.log10(max(count / (20 * math.log10(high / low)), 1)))
    return sorted({float(f"{step:.{digits}g}") for step in np.geomspace(low, high, count)})


def decade_below(value: float) -> float:
    return float(f"1e{math.floor(math.log10(value))}")


def log_scale(low: float, high: float) -> alt.Scale:
    """What is beyond it, such as 0, stands at its end."""
    return alt.Scale(type="log", domain=[low, high], nice=False, clamp=True)


def ticks(low: float, high: float, spec: str = "~g") -> dict[str, Any]:
    """An axis's few round ticks. Vega would put nine in each decade."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    multiples = (1, 3) if high / low < 500 else (1,)
    values = [float(f"{m}e{p}") for p in powers[:: -(1 + len(powers) // 8)] for m in multiples]
    # With a small tickCount, Vega would drop some of these.
    return {
        "values": sorted(v for v in values if low <= v <= high),
        "format": spec,
        "tickCount": 99,
    }
