"""Rounding times to the period that leaves few points."""

import datetime
from collections.abc import Callable
from typing import Any

import polars as pl

from frame_eval.errors import EvalError
from frame_eval.plots.call import Call

# The key that rounds the time to a period, or None where the host has none.
PeriodKey = Callable[[str], Any]

MOST_PERIODS, MOST_TIMES = 60, 480
_DAYS = {"week": 7, "month": 31, "quarter": 92}


def rounded(call: Call, time: Any, period_key: PeriodKey) -> tuple[Any, str | None]:
    """The key to group by, and the name of its period; None if the times stay as they are."""
    period = _period(call, time, period_key)
    return time if period is None else period_key(period), period


def _period(call: Call, time: Any, period_key: PeriodKey) -> str | None:
    """The shortest period that leaves few points; None to take the times as they are."""
    daily = period_key("day")
    probe = call.changed(by=time if daily is None else daily)
    if len(probe.keys) != 1 or probe.request.keys.has_subtotals:
        raise EvalError(f"time must be one column, not {time!r}.")
    times = probe.table("metrics", metrics=()).to_series().drop_nulls().unique()
    if daily is None:
        if len(times) > MOST_TIMES:
            raise EvalError(
                f"time has {len(times):,} distinct values, and a trend draws {MOST_TIMES} at most."
                " Round it to weeks or months first, or pass the name of a datetime column."
            )
        return None
    if len(times) <= MOST_PERIODS:
        is_short = len(times) < 3 and times.dtype == pl.Datetime
        return "hour" if is_short else "day"
    first, last = times.sort().gather([0, -1])
    days = (last - first) / datetime.timedelta(days=1)
    return next((name for name, length in _DAYS.items() if days / length < MOST_PERIODS), "year")
