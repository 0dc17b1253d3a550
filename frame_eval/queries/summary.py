"""`metrics` and its shortcuts: a row for each group."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from frame_eval.engines.local.cases.data import Data
from frame_eval.engines.local.cases.problems import Problems
from frame_eval.engines.local.sweep.measure import summarise
from frame_eval.formula.binary import Binary
from frame_eval.formula.term import ONE, Term
from frame_eval.metrics.averaging import is_cell
from frame_eval.metrics.registry import Metric
from frame_eval.queries.measures import Measures
from frame_eval.queries.query import Table, TableQuery, cell_dtype
from frame_eval.request.request import Request


class Summary(TableQuery):
    def __init__(self, request: Request, metrics: Mapping[str, Metric]) -> None:
        self.measures = measures = Measures(request, metrics)
        self.every_class = measures.every_class
        columns = _counts(request, measures)
        for name, metric in metrics.items():
            dtype = cell_dtype(request) if is_cell(metric) else pl.Float64
            columns.append((name, dtype, measures.terms[name]))
        self.terms = {name: term for name, _, term in columns}
        super().__init__(
            request,
            [(name, dtype) for name, dtype, _ in columns],
            measures.needs,
            per_class=request.average is None,
            streamable=list(self.terms.values()),
        )

    def table(self, problems: Problems, data: Data) -> Table:
        values = summarise(problems, list(self.terms.values()))
        columns = {
            name: self.measures.on_rows(problems, term, value)
            for (name, term), value in zip(self.terms.items(), values, strict=True)
        }
        return np.arange(self.measures.size(problems)), columns


def _counts(request: Request, measures: Measures) -> list[tuple[str, Any, Term]]:
    classes = request.classes
    columns: list[tuple[str, Any, Term]] = [("n", pl.Int64, measures.over_rows())]
    if request.average is None:
        columns.append(("n_pos", pl.Int64, classes.total_of_positives(Binary())))
    elif request.declares_classes:
        columns.append(("n_classes", pl.Int64, (classes.support() > 0).sum()))
    if request.weight is not None:
        weight = Binary(weighted=True).total(ONE)
        columns.append(("weight_sum", pl.Float64, measures.over_rows(weight)))
    if request.drops_missing:
        columns.append(("n_dropped", pl.Int64, measures.over_rows(dropped=True)))
    return columns
