"""`explain_change`: a metric's change, split between the mix of segments and the model."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from frame_eval.engines.local import facade as engine
from frame_eval.engines.local.facade import Bootstrap, Data, Groups, Problems, Split, Table
from frame_eval.errors import EvalError, listing
from frame_eval.formula.columns import UNIT, WEIGHT
from frame_eval.formula.operations import Array
from frame_eval.inference.slices import grows_with_rows
from frame_eval.metrics.averaging import averaged
from frame_eval.metrics.registry import Metric
from frame_eval.queries.groups import level_query
from frame_eval.queries.measures import Measures
from frame_eval.queries.query import Output, Query
from frame_eval.queries.shapes import Procedure
from frame_eval.request.request import Request

_NUMBERS = ["value", "reference_value", "diff", "mix", "within", "unmatched"]


def explain_change(request: Request, metric: Metric) -> Query:
    if request.across.reference is None:
        raise EvalError("explain_change needs reference=: a level, or a list of levels to pool.")
    if not request.over:
        raise EvalError("explain_change needs over=: the columns whose values make the segments.")
    if shared := {c.name for c in request.over} & {c.name for c in request.across.columns}:
        raise EvalError(
            f"{listing(sorted(shared))} is in both across and over, so no two levels would share a"
            " segment. Leave it out of over."
        )
    measures = Measures(request, {"value": metric})
    if metric.needs_whole_rows or grows_with_rows(metric, request):
        raise EvalError(
            f"{metric.name} depends on the number of rows, so it cannot be reweighted to another"
            " mix of segments. Pass a rate, a ranking metric or a mean, such as recall or log_loss."
        )
    outputs = [Output("n", pl.Int64), Output("reference_n", pl.Int64)]
    outputs += [Output(name, pl.Float64) for name in _NUMBERS]
    outputs += [Output(count.name, count.dtype) for count in measures.row_counts()[1:]]
    find = partial(_table, measures)
    shape = Procedure("explain_change", find, reads_counts=True, takes_unretrieved=True)
    return level_query(measures, shape, outputs)


@dataclass(frozen=True)
class _Mixes:
    """Reweightings of the reference, as resamples, so that its rows are sorted only once."""

    # A row for each resample, with the factor of each segment's weights.
    factors: Array

    @property
    def resamples(self) -> int:
        return len(self.factors)

    def done(self, share: float, /) -> None:
        """There is no progress bar."""

    def counts(self, resamples: slice, units: Array) -> Array:
        return self.factors[resamples].take(units, axis=1)


def _table(measures: Measures, problems: Problems, data: Data, _: Bootstrap) -> Table:
    request, metric = measures.request, measures.metrics["value"]
    by_class = request.average is None
    evaluate = partial(engine.evaluate, by_class=by_class)
    keys = Groups.of([data.rows[column] for column in request.over], data.rows.height)
    # Each group has segments of its own.
    segments = Split.of(problems, keys.codes, keys.count).parts
    split = data.across.split(problems.with_column(UNIT, segments.group))
    is_reference = data.across.is_reference
    parts, reference = split.parts, split.pooled(is_reference[split.level_of_part])

    # A cell is one segment of one level.
    shape = len(is_reference), segments.groups
    engine.require_few_cells([(shape[0], "levels"), (shape[1], "segments")])
    cell = (split.level_of_part * shape[1])[parts.group] + segments.group
    weight = problems.examples.columns.get(WEIGHT)
    sizes = np.bincount(cell, weight, shape[0] * shape[1]).reshape(shape)
    reference_sizes = sizes[is_reference].sum(axis=0)
    is_shared = (sizes > 0) & (reference_sizes > 0)

    # For each row of the result, its part, its level, and the matching slot of the reference.
    part = parts.group_of_slot if by_class else np.arange(parts.groups)
    level, slot = split.level_of_part[part], split.group_of_part[part]
    if by_class:
        slot = slot * problems.classes + parts.class_of_slot
    binary = replace(request.binary, weighted=True, are_counts=False)
    classes = replace(request.classes, binary=binary)
    reweighted = [metric.in_range(averaged(metric, classes, request.average))]

    terms: dict[str, Any] = {name: term for name, _, term in measures.row_counts()} | measures.terms
    columns = dict(zip(terms, evaluate(parts, list(terms.values())), strict=True))
    value = columns["value"]
    reference_n, before = (v[slot] for v in evaluate(reference, [terms["n"], terms["value"]]))

    def of_reference(factors: Array, levels: Array) -> Array:
        """The reference's value, reweighted for each of these levels."""
        values = np.empty((shape[0], reference.size(by_class)))
        if levels.any():
            values[levels] = evaluate(reference, reweighted, draws=_Mixes(factors[levels]))[0]
        return np.where(levels[level], values[level, slot], before)

    # `l_as_r` is the metric on the level's rows, at the reference's shares of the segments.
    with np.errstate(invalid="ignore", divide="ignore"):
        factors = np.where(is_shared, reference_sizes / sizes, 0).take(cell)
        weighted = parts.with_column(WEIGHT, factors if weight is None else factors * weight)
        (l_as_r,) = evaluate(weighted, reweighted)
        r_as_l = of_reference(np.where(is_shared, sizes / reference_sizes, 0), ~is_reference)
        # At its own shares, a side keeps its value unless it has a segment that the other lacks.
        has_new, has_lost = (((s > 0) & ~is_shared).any(axis=1) for s in (sizes, reference_sizes))
        r_as_r = of_reference(is_shared.astype(float), has_lost & ~is_reference)
        rows = np.flatnonzero((is_shared & has_new[:, None]).take(cell))
        matched = split.some(rows, parts.group[rows], split.group_of_part)
        l_as_l = np.where(has_new[level], evaluate(matched, [terms["value"]])[0], value)
        columns |= {
            "reference_n": reference_n,
            "reference_value": before,
            "diff": value - before,
            "mix": (r_as_l - r_as_r + l_as_l - l_as_r) / 2,
            "within": (l_as_l - r_as_l + l_as_r - r_as_r) / 2,
            "unmatched": (value - l_as_l) - (before - r_as_r),
            engine.LEVEL: level,
        }
    kept = ~is_reference[level]
    return slot[kept], {name: values[kept] for name, values in columns.items()}
