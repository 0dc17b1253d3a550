"""`rank_models`: each model's value, and whether another beats it in a paired test."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from frame_eval.formula.term import NULL
from frame_eval.metrics.registry import Metric
from frame_eval.queries.compare import baseline_position, paired_row
from frame_eval.queries.gate import higher_is_better
from frame_eval.queries.measures import Measures
from frame_eval.queries.query import Output, Query
from frame_eval.queries.shapes import Combined, PerGroup
from frame_eval.request.request import Request
from frame_eval.uncertainty.intervals import interval
from frame_eval.uncertainty.options import Uncertainty
from frame_eval.uncertainty.over_units import OverUnits

# Values that differ by less than this share of their size are tied, since sums round.
_TIE = 1e-12


def rank_models(request: Request, metric: Metric, options: Uncertainty) -> Query:
    baseline_position("rank_models needs", request)
    sign = 1 if higher_is_better(metric, "Rank by another metric.") else -1
    measures, models = Measures(request, {metric.name: metric}), len(request.layout.models)
    (value,) = measures.terms.values()
    _, _, diff, _, _, p_value = paired_row(metric, value, request, options)
    if request.per is not None:
        value = metric.in_range(OverUnits.of(value, request).mean)
    low, high = interval(metric, request, options)
    outputs = [
        Output("rank", pl.Int64, NULL),
        measures.row_counts()[0],
        Output("value", pl.Float64, value),
        Output("low", pl.Float64, low),
        Output("high", pl.Float64, high),
        Output("diff", pl.Float64, NULL),
        Output("maybe_best", pl.Boolean, NULL),
    ]
    by_class, every_class = request.average is None, measures.every_paired_class
    summary = Query(request, PerGroup(), outputs, measures.requirements, by_class, every_class)
    # The p-value is two-sided. Each pair is tested once, with the earlier model as the baseline.
    is_significant = p_value < 2 * (1 - options.confidence) / (models - 1)
    lead = [Output("diff", pl.Float64, (sign * diff).filter(is_significant))]
    pairs = [
        replace(summary, outputs=lead, baseline=first, challengers=range(first + 1, models))
        for first in range(models - 1)
    ]
    combine = partial(_ranked, sign, summary.has_class_label)
    return replace(summary, shape=Combined("rank_models", [summary, *pairs], combine))


def _ranked(sign: int, has_classes: bool, results: list[list[pl.Series]]) -> list[pl.Series]:
    """Arrays have the axes group, model and class, which is the order of every result's rows."""
    (*keys, _, n, values, low, high, _, _), *pairs = results
    models, classes = len(results), max(keys[-1].n_unique(), 1) if has_classes else 1
    value = values.to_numpy().reshape(-1, models, classes)
    is_beaten, rank, merit = np.zeros(value.shape, bool), np.ones(value.shape), sign * value
    for first, (*_, leads) in enumerate(pairs):
        lead = leads.to_numpy().reshape(-1, models - first - 1, classes)
        is_beaten[:, first] |= (lead > 0).any(axis=1)
        is_beaten[:, first + 1 :] |= lead < 0
    for rival in np.split(merit, models, axis=1):
        rank += (rival > merit) & ~np.isclose(rival, merit, rtol=_TIE, atol=0)
    rank[np.isnan(value)] = np.nan
    best = sign * np.fmax.reduce(merit, axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):  # the best value may be infinite
        diff = np.where(rank == 1, 0, value - best)
    ranks, diffs = (pl.Series(array.ravel(), nan_to_null=True) for array in (rank, diff))
    columns = [
        *keys,
        ranks.cast(pl.Int64),
        n,
        values,
        low,
        high,
        diffs,
        pl.Series(~is_beaten.ravel()),
    ]
    # Within a group the rows go by class, and then by rank.
    rows = np.arange(value.size).reshape(value.shape)
    order = np.take_along_axis(rows, rank.argsort(axis=1, kind="stable"), 1).swapaxes(1, 2).ravel()
    return [
        column[order].alias(like.name) for column, like in zip(columns, results[0], strict=True)
    ]
