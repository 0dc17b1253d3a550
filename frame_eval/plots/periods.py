"""Rounding times to the period that leaves few points."""

import datetime
from collections.abc import Callable, Iterable
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from frame_eval.errors import EvalError, listing
from frame_eval.plots import text
from frame_eval.plots.call import Call

# The key that rounds the time to a period, or None where the host has none.
PeriodKey = Callable[[str], Any]

MOST_PERIODS, MOST_TIMES = 60, 480
# Each period as a Polars interval and as a pandas frequency.
PERIODS = {
    "hour": ("1h", "h"),
    "day": ("1d", "D"),
    "week": ("1w", "W"),
    "month": ("1mo", "M"),
    "quarter": ("1q", "Q"),
    "year": ("1y", "Y"),
}
_DAYS = {"week": 7, "month": 31, "quarter": 92}


def rounded(call: Call, time: Any, period_key: PeriodKey) -> tuple[Any, str | None]:
    """The key to group by, and the name of its period; None if the times stay as they are."""
    period = _period(call, time, period_key)
    return time if period is None else period_key(period), period


def reference_periods(reference: Any, period: str, starts: pl.Series) -> list[Any]:
    """The starts of the periods that hold the reference's times."""
    zone = getattr(starts.dtype, "time_zone", None)
    local_starts = starts.cast(pl.Datetime("us", zone)).dt.replace_time_zone(None)
    is_one = isinstance(reference, str) or not isinstance(reference, Iterable)
    times = [_local_time(time, zone) for time in ([reference] if is_one else reference)]
    targets = pl.Series(times, dtype=pl.Datetime("us")).dt.truncate(PERIODS[period][0])
    truncated = local_starts.dt.truncate(PERIODS[period][0])
    matches = starts.filter(truncated.is_in(targets.implode())).unique(maintain_order=True)
    if matches.is_empty():
        raise EvalError(
            f"No {period} holds the reference {listing(map(text.display, times))}. They start from"
            f" {text.display(local_starts.min())} to {text.display(local_starts.max())}."
        )
    return matches.to_list()


def partial_ends(
    call: Call, period: str | None, period_key: PeriodKey, rows: pl.Series
) -> list[int]:
    """Which of the first period (0) and the last (-1) look incomplete. `rows` are their sizes."""
    sizes, least = rows, 0.5
    if period not in (None, "hour", "day"):  # days are steadier than rows, so the bar is higher
        days = call.with_options(by=period_key("day")).table("metrics", metrics=()).to_series()
        days = days.drop_nulls().unique().sort().cast(pl.Date)
        sizes, least = days.dt.truncate(PERIODS[period][0]).unique_counts(), 0.9
    return [end for end in (0, -1) if len(sizes) > 2 and sizes[end] < least * np.median(sizes)]


def _local_time(time: Any, zone: str | None) -> datetime.datetime:
    """Parse a date, a time or ISO text into a naive time in the column's time zone."""
    try:
        parsed = datetime.datetime.fromisoformat(str(time))
    except ValueError:
        raise EvalError(f"reference must be a date or a list of dates, not {time!r}.") from None
    if parsed.tzinfo and zone:
        parsed = parsed.astimezone(ZoneInfo(zone))
    return parsed.replace(tzinfo=None)


def _period(call: Call, time: Any, period_key: PeriodKey) -> str | None:
    """The shortest period that leaves few points; None to take the times as they are."""
    daily = period_key("day")
    probe = call.with_options(by=time if daily is None else daily)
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
