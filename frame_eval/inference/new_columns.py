"""A model's calibrated columns, which hold its classes as its scores do."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from frame_eval.formula.operations import Array
from frame_eval.queries.query import Output
from frame_eval.request.layout import Layout, Model, Models
from frame_eval.request.scales import unwrapped


@dataclass(frozen=True, eq=False)
class NewColumns:
    layout: Layout
    outputs: list[Output]

    @classmethod
    def of(cls, layout: Layout, model: Model, score: Any) -> Self:
        if isinstance(score, Models):
            score = {str(name): item for name, item in score.references.items()}[model.name]
        if isinstance(unwrapped("score", score)[0], Mapping):
            return cls(layout, [Output(f"{c.name}_calibrated", pl.Float64) for c in model.columns])
        return cls(layout, [Output(f"{model.name}_calibrated", _dtype(layout, model))])

    def columns(self, values: Array) -> list[pl.Series]:
        """`values` has a row for each class, and NaN for an example that has no score."""
        dtype = self.outputs[0].dtype
        if dtype == pl.Float64:
            return [pl.Series(row, nan_to_null=True) for row in values]
        if isinstance(dtype, pl.Struct):
            packed = pl.DataFrame(dict(zip(dtype.to_schema(), values, strict=True))).to_struct()
        else:
            packed = self._lists(values, dtype.inner).cast(dtype)
        is_known = pl.Series(~np.isnan(values[0]))
        return [pl.select(pl.when(is_known).then(packed)).to_series()]

    def _lists(self, values: Array, item: pl.DataType) -> pl.Series:
        order, (classes, rows) = np.argsort(self.layout.places), values.shape
        items = pl.Series(values[order].T.ravel())
        if isinstance(item, pl.Struct):
            labels = self.layout.known_as(item.fields[0].dtype)  # type: ignore[arg-type]
            both = {"label": labels.gather(np.tile(order, rows)), "score": items}
            items = pl.DataFrame(both).to_struct()
        return items.reshape((rows, classes))


def _dtype(layout: Layout, model: Model) -> Any:
    if layout.classes is None or layout.class_names is None or layout.class_col is not None:
        return pl.Float64
    given: Any = model.columns[0].dtype
    if not model.columns[0].is_packed:  # a struct, whose fields are the classes' names or ids
        named = zip(model.columns, layout.class_names, layout.classes, strict=True)
        fields = (name if c.name.endswith(f".{name}") else id_ for c, name, id_ in named)
        return pl.Struct(dict.fromkeys(map(str, fields), pl.Float64))
    item: Any = pl.Float64
    if isinstance(given.inner, pl.Struct):
        item = pl.Struct({"label": given.inner.to_schema()["label"], "score": pl.Float64})
    return pl.Array(item, len(layout.classes)) if isinstance(given, pl.Array) else pl.List(item)
