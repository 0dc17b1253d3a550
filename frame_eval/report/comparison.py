"""Each model against the first."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import polars as pl

from frame_eval.metrics.registry import Metric
from frame_eval.plots import intervals, text
from frame_eval.plots.call import Call
from frame_eval.report.markup import Html, notes, section, table, tag
from frame_eval.report.numbers import p_value, signed
from frame_eval.uncertainty.methods import paired_method

UNCLEAR = "no clear difference"
VERDICTS = ("better", "worse", "higher", "lower", UNCLEAR)
_TITLE = "Model comparison"


def comparison(
    call: Call, metrics: Mapping[str, Metric], overall: pl.DataFrame
) -> tuple[Html, pl.DataFrame | None]:
    """The section, and the table of `compare` if there was a test."""
    tested = {name: metric for name, metric in metrics.items() if not metric.biased}
    if not tested:
        said = "The models' numbers are in the headline. These metrics have no paired test."
        return section(_TITLE, notes([said])), None
    compare = partial(call.table, "compare", "comparison")
    found, left_out = intervals.with_intervals(
        call, compare, tested, intervals.scores_in(overall), paired_method
    )
    if found is None:
        said = (
            "The models' numbers are in the headline. A test of their differences needs intervals."
        )
        return section(_TITLE, notes([said, *left_out])), None
    baseline, parts = overall["model"][0], []
    for (model,), part in found.group_by("model", maintain_order=True):
        rows = [_cells(call, row, tested[row["metric"]]) for row in part.to_dicts()]
        header = ["Metric", "Verdict", "Difference", "Baseline", "This model", "Adjusted p"]
        parts += [tag("h3", f"{model} against {baseline}"), table(header, rows)]
    method = (
        f"Differences are paired on the same rows, with {intervals.caption(call)}s. A verdict needs"
        f" a p-value under {_alpha(call):.2g}, after Holm's adjustment for the number of tests."
    )
    return section(_TITLE, *parts, notes([method, *left_out])), found


def verdict(call: Call, row: Mapping[str, Any], metric: Metric) -> str:
    if row["p_adjusted"] is None:
        return "not tested"
    if row["p_adjusted"] >= _alpha(call):
        return UNCLEAR
    if metric.higher_is_better is None:
        return "higher" if row["diff"] > 0 else "lower"
    return "better" if (row["diff"] > 0) == metric.higher_is_better else "worse"


def _alpha(call: Call) -> float:
    return 1 - float(call.options.get("ci", intervals.LEVEL))


def _cells(call: Call, row: Mapping[str, Any], metric: Metric) -> list[str]:
    word = verdict(call, row, metric)
    return [
        text.metric_name(row["metric"]),
        word if word == UNCLEAR or row["p_adjusted"] is None else tag("b", word),
        signed(row),
        text.number(row["baseline_value"]),
        text.number(row["value"]),
        p_value(row["p_adjusted"]),
    ]
