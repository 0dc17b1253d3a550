"""Default intervals: computed where they are quick, and otherwise left out with a note."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

import polars as pl

from frame_eval.metrics.counts import prevalence
from frame_eval.metrics.registry import Metric
from frame_eval.plots.call import CONFIDENCE, Call
from frame_eval.request.options import Resampling
from frame_eval.request.request import Request
from frame_eval.uncertainty.methods import Method, bin_method, interval_method
from frame_eval.uncertainty.options import Uncertainty

# The bootstrap takes about two seconds for this many scores, for each family of metrics.
MOST_RESAMPLED = 200_000

_TOO_LARGE = "Intervals that need resampling are left out at this size; ci=0.95 adds them."
_CANNOT_RESAMPLE = "Intervals that need resampling are left out: they cannot be computed here."


def caption(call: Call) -> str:
    return f"{100 * (call.confidence or CONFIDENCE):g}% interval"


def resampling_options(call: Call) -> dict[str, Any]:
    """The user's options that control how intervals are computed."""
    return {k: v for k, v in call.options.items() if k in Resampling.__annotations__}


def band_options(call: Call) -> dict[str, Any]:
    """The arguments for a curve's confidence band, which is drawn only if `ci` is passed."""
    return {"ci": call.options.get("ci"), **resampling_options(call)}


def score_count(summary: pl.DataFrame) -> int:
    """How many scores one resample reads."""
    classes = summary["n_classes"] if "n_classes" in summary.columns else 1
    return int((summary["n"] * classes).sum())


def with_intervals(
    call: Call,
    table: Callable[..., pl.DataFrame],
    metrics: Mapping[str, Metric],
    scores: int | Callable[[], int],
    method_of: Callable[[Metric, Request, Uncertainty], Method] = interval_method,
) -> tuple[pl.DataFrame | None, list[str]]:
    """Call `table` with intervals, and return its result and notes on any that were left out.

    The result is None if no metric gets an interval. Unless the user asked for intervals, the
    bootstrap runs only on local data of at most `MOST_RESAMPLED` scores.
    """
    resampling, confidence = resampling_options(call), call.confidence
    if confidence is None:
        return None, []
    is_local = call.new_reader().is_local
    # Where there is no bootstrap, `cluster` alone asks for the intervals that have a formula.
    explicit = resampling.keys() - ({"progress"} if is_local else {"progress", "cluster"})
    if "ci" in call.options or explicit:
        return table(metrics=metrics, ci=confidence, **resampling), []
    options = Uncertainty.parse(resampling, confidence)
    methods = {name: method_of(metric, call.request, options) for name, metric in metrics.items()}
    if set(methods.values()) == {Method.NONE}:
        return None, []
    if Method.BOOTSTRAP not in methods.values() or (
        is_local and (scores() if callable(scores) else scores) <= MOST_RESAMPLED
    ):
        return table(metrics=metrics, ci=confidence, **resampling), []
    notes = [_TOO_LARGE if is_local else _CANNOT_RESAMPLE]
    if set(methods.values()) <= {Method.NONE, Method.BOOTSTRAP}:
        return None, notes
    # A metric marked as biased gets a null interval, and is never resampled.
    slow = {name: m for name, m in metrics.items() if methods[name] is Method.BOOTSTRAP}
    skipped = {n: replace(m, biased=True, interval=None, rescales=None) for n, m in slow.items()}
    return table(metrics={**metrics, **skipped}, ci=confidence, **resampling), notes


def with_bin_intervals(
    call: Call, table: Callable[..., pl.DataFrame], summary: pl.DataFrame
) -> tuple[pl.DataFrame | None, list[str]]:
    """`with_intervals`, for each bin's share of positives."""
    observed = {"observed": prevalence}
    return with_intervals(call, table, observed, score_count(summary), lambda _, *a: bin_method(*a))


def summary(
    call: Call, metrics: Mapping[str, Metric], name: str | None = None
) -> tuple[pl.DataFrame, list[str]]:
    """The table of `metrics`, with default intervals, and notes on any that were left out."""
    table = partial(call.table, "metrics", name)
    # Only the bootstrap needs the size first, so most summaries take one query.
    plain = cache(partial(table, metrics=metrics))
    with_ci, notes = with_intervals(call, table, metrics, lambda: score_count(plain()))
    return plain() if with_ci is None else with_ci, notes


def has_intervals(table: pl.DataFrame, columns: Iterable[str]) -> bool:
    """Whether any of these columns has an interval."""
    return any(bounds(table, column)["low"].count() for column in columns)


def bounds(table: pl.DataFrame, column: str) -> dict[str, pl.Series]:
    """A column as `value`, `low` and `high`; the last two are null without intervals."""
    columns = table.to_dict()
    nulls = pl.repeat(None, len(table), dtype=pl.Float64, eager=True)
    return {
        "value": columns[column].cast(pl.Float64),
        "low": columns.get(f"{column}_low", nulls),
        "high": columns.get(f"{column}_high", nulls),
    }
