"""Differences between models or between groups, about a zero line."""

from collections.abc import Mapping
from typing import Any

import altair as alt
import polars as pl

from frame_eval.metrics.registry import Metric
from frame_eval.plots import intervals, text
from frame_eval.plots.call import Call
from frame_eval.plots.dimensions import columns_of, dimensions_of, matching, title_of
from frame_eval.plots.dots import FIGURES, Dots
from frame_eval.plots.figure import Chart, Figure
from frame_eval.plots.style import INK, drawn, tip

_ADJUSTED = {"holm": " after Holm's adjustment", "bh": " after the Benjamini-Hochberg adjustment"}


def tested(call: Call, method: str, metrics: Mapping[str, Metric], **own: Any) -> pl.DataFrame:
    """The table of `compare` or `compare_groups`, with whether each row `differs`."""
    level = call.options["ci"]
    table = call.table(method, metrics=metrics, ci=level, **intervals.how(call), **own)
    return table.with_columns(differs=(pl.col("p_adjusted") < 1 - level).fill_null(False))


def evidence(call: Call, adjust: str | None = "holm") -> str:
    level = call.options.get("ci") or intervals.LEVEL
    return f"p < {1 - level:.6g}{_ADJUSTED.get(adjust or '', '')}"


def _reference_name(call: Call) -> str:
    levels = call.request.across.reference
    if levels is None:
        return "the other rows"
    if len(levels) > 3:
        return f"{len(levels)} pooled levels"
    return " + ".join(", ".join(map(text.spelled, level)) for level in levels)


def of_models(
    call: Call, metrics: Mapping[str, Metric], baseline: Any, adjust: str | None
) -> Figure:
    table = tested(call, "compare", metrics, baseline=baseline, adjust=adjust)
    other = str(call.request.layout.models[0].name if baseline is None else baseline)
    table = table.with_columns(other=pl.col("baseline_value"))
    return _figure(call, metrics, table, f"Difference from {other}", adjust)


def of_groups(call: Call, metrics: Mapping[str, Metric], adjust: str | None) -> Figure:
    table = tested(call, "compare_groups", metrics, adjust=adjust)
    levels = title_of([d for d in dimensions_of(call, table) if d.plural == "levels"])
    table = table.with_columns(other=pl.col("reference_value"))
    title = f"Difference from {_reference_name(call)}, by {levels}"
    return _figure(call, metrics, table, title, adjust)


def _figure(
    call: Call, metrics: Mapping[str, Metric], table: pl.DataFrame, title: str, adjust: str | None
) -> Figure:
    identity = columns_of(dimensions_of(call, table))
    first = table.filter(pl.col("metric") == next(iter(metrics)))
    dots = Dots.of(call, first.select(*identity, "n"), len(metrics))
    table = matching(table, dots.rows.select(*identity, "segment", "series"), identity)
    tips = [
        tip("own", "Its value", FIGURES),
        tip("other", "Set against", FIGURES),
        tip("p_adjusted", "Adjusted p" if adjust else "p", ".2~g"),
        tip("n", "Rows", ","),
    ]
    zero = alt.Chart(pl.DataFrame({"value": [0.0]})).mark_rule(color=INK, aria=False)

    def draw(name: str) -> Chart:
        rows = drawn(
            table.filter(pl.col("metric") == name),
            *("segment", "series", "n", "other", "p_adjusted"),
            own=pl.col("value"),
            value=pl.col("diff"),
            low=pl.col("diff_low"),
            high=pl.col("diff_high"),
            hollow=~pl.col("differs"),
        )
        higher = metrics[name].higher_is_better
        way = "" if higher is None else f" ({'higher' if higher else 'lower'} is better)"
        said = f"{text.metric_name(name)}, difference{way}"
        return dots.panel(rows, said, higher, tips, [zero.encode(x="value:Q")])

    notes = [
        f"Bars: {intervals.caption(call)}s, each by itself.",
        f"Filled: {evidence(call, adjust)}. Hollow: no evidence.",
    ]
    return Figure(title, [*notes, *dots.notes], [("", draw(name)) for name in metrics], 2)
