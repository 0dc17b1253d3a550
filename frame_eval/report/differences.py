"""The report's tests: each model against the first, each segment or period against the rest."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from frame_eval.metrics.registry import Metric
from frame_eval.plots import intervals, segments, text
from frame_eval.plots.call import Call
from frame_eval.plots.panels import dimensions_of, matching, names_of, title_of
from frame_eval.plots.text import in_sentence
from frame_eval.queries.shapes import FEW_LEVELS, MAX_REST_ROWS
from frame_eval.report.markup import (
    MOST_LISTED,
    Html,
    Row,
    joined,
    notes,
    p_value,
    section,
    signed,
    table,
    tag,
)
from frame_eval.report.report import figure
from frame_eval.request.keys import Subtotals
from frame_eval.request.source import as_list
from frame_eval.uncertainty.contrasts import Contrast
from frame_eval.uncertainty.methods import Method, interval_method, paired_method
from frame_eval.uncertainty.options import Uncertainty

UNCLEAR = "no clear difference"
VERDICTS = ("better", "worse", "higher", "lower", UNCLEAR)
_TITLE = "Model comparison"
_SEE_HEADLINE = "The models' numbers are in the headline."


def comparison(
    call: Call, metrics: Mapping[str, Metric], overall: pl.DataFrame
) -> tuple[Html, pl.DataFrame | None]:
    """The section, and the table of `compare` if there was a test."""
    tested = {name: metric for name, metric in metrics.items() if not metric.biased}
    if not tested:
        return section(_TITLE, notes([_SEE_HEADLINE, "These metrics have no paired test."])), None
    compare = partial(call.table, "compare", "comparison")
    compared, left_out = intervals.with_intervals(
        call, compare, tested, intervals.score_count(overall), paired_method
    )
    if compared is None:
        reason = "A test of their differences needs intervals."
        return section(_TITLE, notes([_SEE_HEADLINE, reason, *left_out])), None
    baseline, parts = overall["model"][0], []
    for (model,), part in compared.group_by("model", maintain_order=True):
        rows = [_cells(call, row, tested[row["metric"]]) for row in part.to_dicts()]
        header = ["Metric", "Verdict", "Difference", "Baseline", "This model", "Adjusted p"]
        parts += [tag("h3", f"{model} against {baseline}"), table(header, rows)]
    alpha = 1 - float(call.confidence)
    method = (
        f"Differences are paired on the same rows, with {intervals.caption(call)}s. A verdict needs"
        f" a p-value under {alpha:.2g}, after Holm's adjustment for the number of tests."
    )
    return section(_TITLE, *parts, notes([method, *left_out])), compared


def segment_comparison(
    call: Call, metrics: Mapping[str, Metric], overall: pl.DataFrame
) -> tuple[Html, pl.DataFrame | None]:
    """Each model against the first within each segment: a chart, and the tests with `level`."""
    tested = {name: metric for name, metric in metrics.items() if not metric.biased}
    names = {key.name for key in call.request.keys.columns}
    if len(overall) < 2 or not tested or names & _COMPARE_COLUMNS:
        return Html(), None
    compare = partial(call.table, "compare", "segment_comparison")
    scores = intervals.score_count(overall)
    compared, left_out = intervals.with_intervals(call, compare, tested, scores, paired_method)
    if compared is None:
        return notes(left_out), None
    title, main = f"Difference from {overall['model'][0]}", dict(list(tested.items())[:1])
    chart = figure(segments.differences(call, main, compared, title, "holm"))
    if call.request.keys.has_subtotals:  # the whole frame is no segment
        compared = compared.filter(pl.col("grouping_id") < 2 ** len(call.keys) - 1)
    levels = names_of(dimensions_of(call, compared)[:1], compared, titled=True)
    return chart, compared.with_columns(level=pl.Series(levels, dtype=pl.String))


def verdict(call: Call, row: Row, metric: Metric) -> str:
    if row["p_adjusted"] is None:
        return "not tested"
    if row["p_adjusted"] >= 1 - float(call.confidence):
        return UNCLEAR
    if metric.higher_is_better is None:
        return "higher" if row["diff"] > 0 else "lower"
    return "better" if (row["diff"] > 0) == metric.higher_is_better else "worse"


def _cells(call: Call, row: Row, metric: Metric) -> list[str]:
    word = verdict(call, row, metric)
    return [
        text.metric_name(row["metric"]),
        word if word == UNCLEAR or row["p_adjusted"] is None else tag("b", word),
        signed(row),
        text.number(row["baseline_value"]),
        text.number(row["value"]),
        p_value(row["p_adjusted"]),
    ]


# A test may read every row again for each level. This many scores take about two seconds.
MOST_REREAD = 20_000_000
_TEST_COLUMNS = {"metric", "reference_n", *Contrast._fields, "p_adjusted", "method"}
_COMPARE_COLUMNS = _TEST_COLUMNS | {"baseline", "baseline_value"}


@dataclass(frozen=True)
class Differences:
    # What the levels are called: "segments" or "weeks".
    plural: str
    metric: str
    # The rows of `compare_groups` that have a test, the clearest first, with `level` and `differs`.
    tested: pl.DataFrame
    title: str
    untested: int
    pooled: bool


@dataclass(frozen=True)
class Untested:
    plural: str
    reason: str


# None where no test was wanted, or there is nothing to compare.
Outcome = Differences | Untested | None


def differences(
    call: Call, metrics: Mapping[str, Metric], summary: pl.DataFrame, plural: str, name: str
) -> Outcome:
    """Test each group against the rest, and keep the groups that are in `summary`."""
    confidence, keys = call.confidence, call.request.keys
    if confidence is None:
        return None
    if keys.has_subtotals:
        if frozenset(keys.columns) not in keys.grouping_sets:
            return Untested(plural, "these grouping sets overlap")
        call = call.with_options(by=_without_subtotals(call))
        summary = summary.filter(grouping_id=0)
    levels = summary.select(call.keys).n_unique()
    if levels < 2:
        return None
    if taken := [key.name for key in keys.columns if key.name in _TEST_COLUMNS]:
        reason = f"the tests have a column named “{taken[0]}” too, so rename the key"
        return Untested(plural, reason)
    metric = next((m for m in metrics if _can_be_tested(call, metrics[m], confidence)), None)
    if metric is None:
        return Untested(plural, "these metrics may be totals, or have no formula for a test")
    if obstacle := _too_large(call, metrics[metric], levels, summary):
        return Untested(plural, obstacle)
    across, cluster = call.options["by"], call.options.get("cluster")
    test = {"metrics": {metric: metrics[metric]}, "ci": confidence, "cluster": cluster}
    # A pooled ranking also gains from differences between levels, so most would look worse than it.
    pooled = metrics[metric].family != "ranking"
    compared = call.table("compare_groups", name, by=None, across=across, pooled=pooled, **test)
    groups = dimensions_of(call, compared)[0]
    tested = matching(compared, summary.select(call.keys).unique(), call.keys)
    tested = tested.drop_nulls("p_adjusted").sort("p_value", maintain_order=True)
    if tested.is_empty():
        reason = f"their rows are too few or too alike to test {in_sentence(metric)}"
        return Untested(plural, reason)
    tested = tested.with_columns(
        level=pl.Series(names_of([groups], tested, titled=True), dtype=pl.String),
        differs=pl.col("p_adjusted") < 1 - confidence,
    )
    untested = levels - tested.select(call.keys).n_unique()
    return Differences(plural, metric, tested, title_of([groups]), untested, pooled)


def _without_subtotals(call: Call) -> list[Any]:
    reader, keys = call.new_reader(), []
    for item in as_list(reader, call.options["by"]):
        parts = item.items if isinstance(item, Subtotals) else [item]
        keys += [key for part in parts for key in as_list(reader, part)]
    return list({id(key): key for key in keys}.values())


def _can_be_tested(call: Call, metric: Metric, confidence: float) -> bool:
    """Exclude totals, which differ with size alone, and bootstraps, which would take minutes."""
    may_be_a_total = metric.upper == math.inf and metric.family != "probability"
    method = interval_method(metric, call.request, Uncertainty.parse({}, confidence))
    return not may_be_a_total and method not in (Method.NONE, Method.BOOTSTRAP)


def _too_large(call: Call, metric: Metric, levels: int, summary: pl.DataFrame) -> str | None:
    is_from_sums = metric.family in ("count", "probability") and not metric.biased
    is_plain = not call.has_classes and call.request.cluster is None
    if metric.family == "ranking" or (is_from_sums and is_plain):
        return None
    reread = intervals.score_count(summary) * (levels - 1)
    if reread > MAX_REST_ROWS and levels > FEW_LEVELS:
        return "there are too many at this size. compare_groups with a reference can test them"
    if reread > MOST_REREAD and levels > 2 and "ci" not in call.options:
        return "that is slow at this size. ci=0.95 adds the tests"
    return None


def differing(call: Call, outcome: Outcome) -> Html:
    """A table of the levels that differ, if any does."""
    if not isinstance(outcome, Differences) or not outcome.tested["differs"].any():
        return Html()
    differ = outcome.tested.filter("differs")
    rows = [
        [
            joined([row["level"], tag("small", row["model"]) if "model" in row else ""]),
            text.number(row["value"]),
            text.number(row["reference_value"]),
            signed(row),
            p_value(row["p_adjusted"]),
        ]
        for row in differ.head(MOST_LISTED).to_dicts()
    ]
    metric = text.metric_name(outcome.metric)
    others = "all the other rows" if outcome.pooled else f"the mean of the other {outcome.plural}"
    header = [outcome.title, metric, "The rest", "Difference", "Adjusted p"]
    remarks = [
        f"Each is set against {others}. The {intervals.caption(call)}s are not adjusted;"
        " the p-values are, by Holm's method."
    ]
    if len(differ) > MOST_LISTED:
        remarks.append(f"The clearest {MOST_LISTED} of {len(differ):,}.")
    heading = tag("h3", f"The {outcome.plural} that differ")
    return joined([heading, table(header, rows), notes(remarks)])
