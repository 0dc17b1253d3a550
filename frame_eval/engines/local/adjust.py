"""Adjusting p-values for how many there are. Nulls are not tests, and do not count."""

import numpy as np
import polars as pl


def adjusted(p_values: pl.Series, method: str | None) -> pl.Series:
    result = p_values.to_numpy(writable=True)
    tested = np.flatnonzero(~np.isnan(result))
    if method == "bh" and len(tested):
        from scipy.stats import false_discovery_control

        result[tested] = false_discovery_control(result[tested])
    elif method == "holm":
        rising = tested[np.argsort(result[tested])]
        result[rising] = np.maximum.accumulate(result[rising] * np.arange(len(rising), 0, -1))
    return pl.Series(result.clip(0, 1), nan_to_null=True)
