"""`confusion`: a row for each cell of each group's matrix."""

from typing import Any

import polars as pl

from frame_eval.checks.needs import DEFAULT_THRESHOLD_RANGE, Needs
from frame_eval.errors import one_of
from frame_eval.formula.classes import each
from frame_eval.queries.query import Output, Query, cell_dtype, require_per_class
from frame_eval.queries.shapes import PerCell
from frame_eval.request.layout import Kind
from frame_eval.request.request import Request

_SHARE_WITHIN = {None: [], "actual": ["actual"], "predicted": ["predicted"], "all": []}


def confusion(request: Request, normalize: str | None, average: str | None) -> Query:
    if not request.classes.single_label:
        require_per_class("confusion", {"average": average})
    within = _SHARE_WITHIN[one_of("normalize", normalize, list(_SHARE_WITHIN))]
    layout = request.layout
    dtype, labels = two_labels(request)
    if layout.kind is Kind.SINGLE_LABEL:
        dtype = pl.Int64() if layout.class_dtype == pl.Null else layout.class_dtype
    outputs = [Output("actual", dtype), Output("predicted", dtype)]
    outputs.append(Output("count", cell_dtype(request)))
    if normalize is not None:
        outputs.append(Output("share", pl.Float64))
    if layout.kind is Kind.SINGLE_LABEL:
        return Query(request, PerCell(None, (None, None), within), outputs, per_class=False)
    c = request.binary.cells()
    shape = PerCell([each(cell) for cell in (c.tn, c.fp, c.fn, c.tp)], labels, within)
    needs = Needs((DEFAULT_THRESHOLD_RANGE,)) if request.threshold is None else Needs()
    return Query(request, shape, outputs, needs)


def two_labels(request: Request) -> tuple[Any, tuple[Any, Any]]:
    """Their dtype; the negative label, as far as that and custom tell it; and the positive one."""
    layout = request.layout
    if layout.kind is not Kind.BINARY or not layout.two_valued():
        return pl.Boolean(), (0, 1)
    dtype, positive = layout.two_valued()[0].dtype, request.pos_label
    positive = 1 if positive is None else positive
    declared = set(dtype.categories if isinstance(dtype, pl.Enum) else ()) - {positive}
    negative = declared.pop() if len(declared) == 1 else {1: 0, 0: 1, -1: 1}.get(positive)
    return pl.Int64() if dtype == pl.Null else dtype, (negative, positive)
