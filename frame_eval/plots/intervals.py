"""Intervals that nobody asked for: given where they are quick, and else left out with a note."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial

import polars as pl

from frame_eval.errors import EvalError
from frame_eval.inference.closed_forms import trials_of, variance_of
from frame_eval.metrics.registry import Metric
from frame_eval.plots.call import Call
from frame_eval.request.options import Resampling

LEVEL = 0.95
# The bootstrap takes about two seconds for this many scores, for each family of metrics.
MOST_RESAMPLED = 200_000

_TOO_LARGE = "Intervals that need resampling are left out at this size; ci=0.95 adds them."
_CANNOT_RESAMPLE = "Intervals that need resampling are left out: they cannot be computed here."
_REFUSED = "Intervals are left out: they cannot be computed here."


def caption(call: Call) -> str:
    return f"{100 * (call.options.get('ci') or LEVEL):g}% interval"


def scores_in(summary: pl.DataFrame) -> int:
    """How many scores one resample reads."""
    classes = summary["n_classes"] if "n_classes" in summary.columns else 1
    return int((summary["n"] * classes).sum())


def with_intervals(
    call: Call,
    table: Callable[..., pl.DataFrame],
    metrics: Mapping[str, Metric],
    closed_forms: Collection[str],
    scores: int,
) -> tuple[pl.DataFrame | None, list[str]]:
    """`table(metrics=, ci=, ...)`, or None if it would have no interval, and what is left out."""
    resampling = {k: v for k, v in call.options.items() if k in Resampling.__annotations__}
    level = call.options.get("ci", LEVEL)
    if level is None:
        return None, []
    if "ci" in call.options or resampling.keys() - {"progress"}:
        return table(metrics=metrics, ci=level, **resampling), []
    slow = [name for name, m in metrics.items() if not (m.biased or name in closed_forms)]
    attempts: list[tuple[Mapping[str, Metric], list[str]]] = []
    if scores <= MOST_RESAMPLED or not slow:
        attempts.append((metrics, []))
    if slow and closed_forms:
        # A metric marked as biased gets a null interval, and is never resampled.
        quick = {
            name: replace(m, biased=True) if name in slow else m for name, m in metrics.items()
        }
        attempts.append((quick, [_CANNOT_RESAMPLE if attempts else _TOO_LARGE]))
    for chosen, notes in attempts:
        try:
            return table(metrics=chosen, ci=level, **resampling), notes
        except EvalError:
            continue  # if the fault is in the input, the table without intervals raises it too
    return None, [_REFUSED if attempts else _TOO_LARGE]


def summary(
    call: Call, metrics: Mapping[str, Metric], name: str | None = None
) -> tuple[pl.DataFrame, list[str]]:
    """The table of `metrics`, with the intervals that are to be had."""
    plain, request = call.table("metrics", name, metrics=metrics), call.request
    closed_forms = [
        column
        for column, metric in metrics.items()
        if trials_of(metric, request) is not None or variance_of(metric, request) is not None
    ]
    found, notes = with_intervals(
        call, partial(call.table, "metrics", name), metrics, closed_forms, scores_in(plain)
    )
    return plain if found is None else found, notes


def bounds(table: pl.DataFrame, column: str) -> dict[str, pl.Series]:
    """A column as `value`, `low` and `high`; the last two are null without intervals."""
    columns = table.to_dict()
    nulls = pl.repeat(None, len(table), dtype=pl.Float64, eager=True)
    return {
        "value": columns[column].cast(pl.Float64),
        "low": columns.get(f"{column}_low", nulls),
        "high": columns.get(f"{column}_high", nulls),
    }
