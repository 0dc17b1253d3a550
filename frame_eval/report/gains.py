"""The gains table: what each tenth of the rows holds, the most positive scores first."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from frame_eval.plots import intervals, text
from frame_eval.plots.call import Call
from frame_eval.report.markup import Html, joined, notes, section, table, tag
from frame_eval.report.numbers import percent

_HEADER = ["Scores", "Rows", "Positives", "Share positive", "Lift", "Rows so far", "Caught so far"]


def gains(call: Call, overall: pl.DataFrame) -> Html:
    def bands(metrics: object = None, **resampling: Any) -> pl.DataFrame:
        return call.table("gains", "gains", **resampling)

    found, left_out = intervals.on_bins(call, bands, overall)
    found, parts = bands() if found is None else found, []
    names_models = call.request.layout.names_models
    for part in found.partition_by("model") if names_models else [found]:
        parts += [tag("h3", part["model"][0])] if names_models else []
        parts.append(table(_HEADER, map(_cells, part.to_dicts())))
    remarks = [
        "Each band is about a tenth of the rows, the most positive scores first; equal scores stay"
        " together. Lift is a band's share of positives over that of all rows."
    ]
    if intervals.bounds(found, "observed")["low"].count():
        remarks.append(f"The range under a share is its {intervals.caption(call)}.")
    return section("Gains", notes([*remarks, *left_out]), *parts)


def _cells(row: Mapping[str, Any]) -> list[str]:
    ends = dict.fromkeys(_score(row[end]) for end in ("min_score", "max_score"))
    low, high = row.get("observed_low"), row.get("observed_high")
    interval = "" if low is None else tag("small", f"{percent(low)} to {percent(high)}")
    return [
        " to ".join(ends),
        text.number(row["n"]),
        text.number(row["n_pos"]),
        joined([percent(row["observed"]), interval]),
        text.UNDEFINED if row["lift"] is None else f"{row['lift']:.2f}",
        percent(row["cum_share"]),
        percent(row["cum_recall"]),
    ]


def _score(score: float | None) -> str:
    if score is None:
        return "no score"
    return f"{score:,.0f}" if abs(score) >= 1000 else f"{score:.4g}"
