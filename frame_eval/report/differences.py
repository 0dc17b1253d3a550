"""Which segments or periods differ from the other rows, once the number of tests is allowed for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from frame_eval.metrics.registry import Metric
from frame_eval.plots import intervals, text
from frame_eval.plots.call import Call
from frame_eval.plots.dimensions import dimensions_of, matching, names_of, title_of
from frame_eval.queries.shapes import FEW_LEVELS, MAX_REST_ROWS
from frame_eval.report.markup import Html, joined, notes, table, tag
from frame_eval.report.numbers import MOST_LISTED, in_sentence, p_value, signed
from frame_eval.request.keys import Subtotals
from frame_eval.request.source import as_list
from frame_eval.uncertainty.contrasts import Contrast
from frame_eval.uncertainty.methods import Method, interval_method
from frame_eval.uncertainty.options import Uncertainty

# A test may read every row again for each level. This many scores take about two seconds.
MOST_REREAD = 20_000_000
_COLUMNS = {"metric", "reference_n", *Contrast._fields, "p_adjusted", "method"}


@dataclass(frozen=True)
class Differences:
    # What the levels are called: "segments" or "weeks".
    plural: str
    metric: str
    # The rows of `compare_groups` that have a test, the clearest first, with `level` and `differs`.
    tested: pl.DataFrame
    title: str
    untested: int


@dataclass(frozen=True)
class Untested:
    plural: str
    reason: str


# None where no test was wanted, or there is nothing to compare.
Outcome = Differences | Untested | None


def differences(
    call: Call, metrics: Mapping[str, Metric], summary: pl.DataFrame, plural: str, name: str
) -> Outcome:
    """Each of the call's groups against the rest. `summary` has those to speak of."""
    level, keys = call.options.get("ci", intervals.LEVEL), call.request.keys
    if level is None:
        return None
    if keys.has_subtotals:
        if frozenset(keys.columns) not in keys.grouping_sets:
            return Untested(plural, "these grouping sets overlap")
        call, summary = call.changed(by=_without_subtotals(call)), summary.filter(grouping_id=0)
    levels = summary.select(call.keys).n_unique()
    if levels < 2:
        return None
    if taken := [key.name for key in keys.columns if key.name in _COLUMNS]:
        return Untested(
            plural, f"the tests have a column named “{taken[0]}” too, so rename the key"
        )
    metric = next((m for m in metrics if _can_be_tested(call, metrics[m], level)), None)
    if metric is None:
        return Untested(plural, "these metrics may be totals, or have no formula for a test")
    if (reason := _too_large(call, metrics[metric], levels, summary)) is not None:
        return Untested(plural, reason)
    found = call.table(
        "compare_groups",
        name,
        by=None,
        across=call.options["by"],
        metrics={metric: metrics[metric]},
        ci=level,
        cluster=call.options.get("cluster"),
    )
    groups = dimensions_of(call, found)[0]
    tested = matching(found, summary.select(call.keys).unique(), call.keys)
    tested = tested.drop_nulls("p_adjusted").sort("p_value", maintain_order=True)
    if tested.is_empty():
        return Untested(
            plural, f"their rows are too few or too alike to test {in_sentence(metric)}"
        )
    tested = tested.with_columns(
        level=pl.Series(names_of([groups], tested, titled=True), dtype=pl.String),
        differs=pl.col("p_adjusted") < 1 - level,
    )
    untested = levels - tested.select(call.keys).n_unique()
    return Differences(plural, metric, tested, title_of([groups]), untested)


def _without_subtotals(call: Call) -> list[Any]:
    reader, keys = call.new_reader(), []
    for item in as_list(reader, call.options["by"]):
        parts = item.items if isinstance(item, Subtotals) else [item]
        keys += [key for part in parts for key in as_list(reader, part)]
    return list({id(key): key for key in keys}.values())


def _can_be_tested(call: Call, metric: Metric, level: float) -> bool:
    """A total differs with a level's size alone, and resampling every rest would take minutes."""
    may_be_a_total = metric.upper == math.inf and metric.family != "probability"
    method = interval_method(metric, call.request, Uncertainty.parse({}, level))
    return not may_be_a_total and method not in (Method.NONE, Method.BOOTSTRAP)


def _too_large(call: Call, metric: Metric, levels: int, summary: pl.DataFrame) -> str | None:
    is_from_sums = metric.family in ("count", "probability") and not metric.biased
    if is_from_sums and not call.has_classes and call.request.cluster is None:
        return None
    reread = intervals.scores_in(summary) * (levels - 1)
    if reread > MAX_REST_ROWS and levels > FEW_LEVELS:
        return "there are too many at this size. compare_groups with a reference can test them"
    if reread > MOST_REREAD and levels > 2 and "ci" not in call.options:
        return "that is slow at this size. ci=0.95 adds the tests"
    return None


def differing(call: Call, found: Outcome) -> Html:
    """A table of the levels that differ, if any does."""
    if not isinstance(found, Differences) or not found.tested["differs"].any():
        return Html()
    differ = found.tested.filter("differs")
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
    header = [found.title, text.metric_name(found.metric), "Other rows", "Difference", "Adjusted p"]
    remarks = [
        f"Each is set against all the other rows. The {intervals.caption(call)}s are not adjusted;"
        " the p-values are, by Holm's method."
    ]
    if len(differ) > MOST_LISTED:
        remarks.append(f"The clearest {MOST_LISTED} of {len(differ):,}.")
    return joined(
        [tag("h3", f"The {found.plural} that differ"), table(header, rows), notes(remarks)]
    )
