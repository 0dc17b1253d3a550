"""`confusion`: a row for each cell of each group's matrix."""

from typing import Any

import numpy as np
import polars as pl

from frame_eval.engines.local.cases.data import Data
from frame_eval.engines.local.cases.needs import DEFAULT_THRESHOLD_RANGE, Needs
from frame_eval.engines.local.cases.problems import Problems, require_few_cells
from frame_eval.engines.local.sweep.measure import measure
from frame_eval.errors import one_of
from frame_eval.formula.as_numpy import Array
from frame_eval.formula.columns import ACTUAL, WEIGHT
from frame_eval.queries.query import Table, TableQuery, cell_dtype
from frame_eval.request.layout import Kind
from frame_eval.request.request import Request

_SUMMED_AXES = {"actual": (2,), "predicted": (1,), "all": (1, 2)}


class Confusion(TableQuery):
    def __init__(self, request: Request, normalize: str | None) -> None:
        self.normalize = one_of("normalize", normalize, [None, *_SUMMED_AXES])
        layout, c = request.layout, request.binary.cells()
        self.is_square = layout.kind is Kind.SINGLE_LABEL
        self.cells = [c.tn, c.fp, c.fn, c.tp]
        dtype = {Kind.BINARY: layout.labels[0].dtype, Kind.SINGLE_LABEL: layout.class_dtype}.get(
            layout.kind, pl.Boolean()
        )
        dtype = pl.Int64() if dtype == pl.Null else dtype
        columns = [("actual", dtype), ("predicted", dtype), ("count", cell_dtype(request))]
        by_default = request.threshold is None and not self.is_square
        super().__init__(
            request,
            columns + [("share", pl.Float64)] * (normalize is not None),
            Needs((DEFAULT_THRESHOLD_RANGE,) * by_default),
            per_class=not self.is_square,
            streamable=self.cells,
        )

    def table(self, problems: Problems, data: Data) -> Table:
        if self.is_square:
            labels, counts = data.classes, _square(problems)
        else:
            labels = self._two_labels(problems.examples.negative_label)
            counts = np.stack(measure(problems, self.cells), axis=1).reshape(-1, 2, 2)
            order = labels.arg_sort(nulls_last=True).to_numpy()
            labels, counts = labels.gather(order), counts[:, order][:, :, order]
        owner, actual, predicted = np.indices(counts.shape).reshape(3, -1)
        columns: dict[str, Array | pl.Series] = {
            "actual": labels.gather(actual),
            "predicted": labels.gather(predicted),
            "count": counts.ravel(),
        }
        if self.normalize is not None:
            total = counts.sum(_SUMMED_AXES[self.normalize], keepdims=True)
            columns["share"] = (counts / np.where(total > 0, total, np.nan)).ravel()
        return owner, columns

    def _two_labels(self, negative: Any) -> pl.Series:
        """The negative label and the positive one. One that never occurs may be unknown."""
        is_binary = self.request.layout.kind is Kind.BINARY
        positive = self.request.pos_label if is_binary else None
        positive = 1 if positive is None else positive
        if negative is None or not is_binary:
            dtype = self.columns["actual"]
            declared = set(dtype.categories if isinstance(dtype, pl.Enum) else ()) - {positive}
            negative = declared.pop() if len(declared) == 1 else {1: 0, 0: 1, -1: 1}.get(positive)
        pair = pl.Series([negative, positive], strict=False)
        return pair.cast(self.columns["actual"], strict=False)


def _square(problems: Problems) -> Array:
    groups, size, columns = problems.groups, problems.classes, problems.examples.columns
    require_few_cells(f"{groups:,} groups x {size:,} x {size:,} classes", groups * size * size)
    cell = (problems.group * np.int64(size) + columns[ACTUAL]) * size + problems.predicted()
    return np.bincount(cell, columns.get(WEIGHT), groups * size * size).reshape(groups, size, size)
