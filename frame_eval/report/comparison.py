"""Each model against the first."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import polars as pl

from frame_eval.metrics.registry import Metric
from frame_eval.plots import intervals, text
from frame_eval.plots.call import Call
from frame_eval.report.markup import Html, joined, notes, section, table, tag
from frame_eval.report.numbers import interval
from frame_eval.uncertainty.methods import paired_method

_TITLE = "Model comparison"


def comparison(call: Call, metrics: Mapping[str, Metric], overall: pl.DataFrame) -> Html:
    tested = {name: metric for name, metric in metrics.items() if not metric.biased}
    compare = partial(call.table, "compare", "comparison")
    found, left_out = intervals.with_intervals(
        call, compare, tested, intervals.scores_in(overall), paired_method
    )
    if found is None:
        said = (
            "The models' numbers are in the headline. A test of their differences needs intervals."
        )
        return section(_TITLE, notes([said, *left_out]))
    baseline, alpha = overall["model"][0], 1 - call.options.get("ci", intervals.LEVEL)
    parts = []
    for (model,), part in found.group_by("model", maintain_order=True):
        rows = [_cells(row, tested[row["metric"]], alpha) for row in part.to_dicts()]
        header = ["Metric", "Verdict", "Difference", "Baseline", "This model", "Adjusted p"]
        parts += [tag("h3", f"{model} against {baseline}"), table(header, rows)]
    method = (
        f"Differences are paired on the same rows, with {intervals.caption(call)}s. A verdict needs"
        f" a p-value under {alpha:.2g}, after Holm's adjustment for the number of tests."
    )
    return section(_TITLE, *parts, notes([method, *left_out]))


def _cells(row: Mapping[str, Any], metric: Metric, alpha: float) -> list[str]:
    p, diff = row["p_adjusted"], row["diff"]
    if p is None:
        verdict = "not tested"
    elif p < alpha:
        verdict = tag("b", "better" if (diff > 0) == metric.higher_is_better else "worse")
    else:
        verdict = "no clear difference"
    return [
        text.metric_name(row["metric"]),
        verdict,
        joined(["+" if diff and diff > 0 else "", text.number(diff), interval(row, "diff")]),
        text.number(row["baseline_value"]),
        text.number(row["value"]),
        "< 0.001" if p is not None and p < 0.001 else text.number(p),
    ]
