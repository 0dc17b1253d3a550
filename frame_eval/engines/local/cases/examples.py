"""One model's rows, checked and turned into arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from frame_eval import threads
from frame_eval.checks.needs import Needs
from frame_eval.checks.rules import RowRules
from frame_eval.engines.local.cases.audit import audit_rows
from frame_eval.engines.local.cases.classes import class_codes
from frame_eval.engines.local.cases.codes import encode
from frame_eval.engines.local.cases.values import Reader, precision_of
from frame_eval.formula.as_numpy import Array
from frame_eval.formula.columns import CLASS, PREDICTED, WEIGHT
from frame_eval.formula.scoring import for_model
from frame_eval.formula.term import NULL, Term
from frame_eval.reading.examples import example_columns, is_kept
from frame_eval.request.layout import Layout, Model
from frame_eval.request.request import Request

_ONE_BYTE, _ZERO_BYTE = pl.lit(1, pl.UInt8), pl.lit(0, pl.UInt8)


@dataclass(frozen=True, eq=False)
class Examples:
    layout: Layout
    # Positions in the frame; None for all its rows.
    rows: Array | None
    columns: dict[Term, Array]
    # The float type that each of the model's columns came in.
    precisions: Sequence[Any] = (np.float64,)
    dropped: "Examples | None" = None
    negative_label: Any = None
    # The model's position, where the call's terms branch on it. `layout` has this model alone.
    branch: int | None = None
    # The frame's classes, and the term that says whether a case meets its threshold.
    classes: pl.Series = field(default_factory=pl.Series)
    flagged: Term = NULL
    # The values of the recipes' shared terms, once a view has needed them.
    shared: dict[Term, Array] = field(default_factory=dict, init=False)

    def own(self, terms: Sequence[Term]) -> Sequence[Term]:
        """The terms, as they are for this model."""
        return terms if self.branch is None else [for_model(term, self.branch) for term in terms]

    def take(self, chosen: Array) -> "Examples":
        """Some of the examples, as a frame of their own."""
        return replace(self, rows=None, columns={t: v[chosen] for t, v in self.columns.items()})

    def with_column(self, term: Term, values: Array) -> "Examples":
        return replace(self, columns={**self.columns, term: values})


def read_examples(
    frame: pl.DataFrame,
    request: Request,
    models: Sequence[Model],
    classes: pl.Series,
    needs: Needs,
) -> list[Examples]:
    """Each model's examples, on the rows that are complete for all of them."""
    layout, rows, dropped = request.layout, None, None
    ids = classes if layout.classes is None else layout.classes
    read = Reader(ids)
    if (condition := is_kept(request, models)) is not None:
        kept = frame.select(read(condition)).to_series()
        dropped = Examples(layout, (~kept).arg_true().to_numpy(), {})
        if layout.class_col is not None:
            codes = class_codes(frame[layout.class_col.id].filter(~kept), ids)
            dropped = dropped.with_column(CLASS, codes)
        if request.has_counts:
            counts = read(example_columns(request, models[0])[WEIGHT]).filter(~read(condition))
            dropped = dropped.with_column(WEIGHT, frame.select(counts).to_series().to_numpy())
        if not kept.all():
            frame, rows = frame.filter(kept), kept.arg_true().to_numpy()
    found = []
    for model in models:
        negative = audit_rows(RowRules(request, model, needs, None), frame, read)
        columns = _arrays(frame, example_columns(request, model, models), read, ids)
        precisions = [precision_of(column) for column in model.columns]
        if layout.takes_softmax(model):
            precisions = [np.float64]
        branch = layout.models.index(model) if layout.scoring.is_mixed else None
        own = Examples(layout.of_model(model), rows, columns, precisions, dropped, negative, branch)
        found.append(replace(own, classes=classes, flagged=request.binary.flagged))
    return found


def _arrays(
    frame: pl.DataFrame, columns: dict[Term, Term], read: Reader, classes: pl.Series
) -> dict[Term, Array]:
    expressions = [
        _expression(term, read).alias(name.value)
        for name, term in columns.items()
        if term.op not in ("class_of", "unit_of") and name is not PREDICTED
    ]
    selected = threads.select(frame, expressions)

    def array(name: Term, term: Term) -> Array:
        if term.op == "class_of":
            return class_codes(frame[term.value.id], classes)
        if name is PREDICTED:  # where a condition holds, another label stands in for it
            condition, label, given = term.args
            holds, labels = frame.select(holds=read(condition), labels=read(label))
            return np.where(holds.to_numpy(), class_codes(labels, classes), array(name, given))
        if term.op == "unit_of":
            return encode(frame[term.value.id])[0]
        values: Array = selected[name.value].to_numpy()
        return values.view(bool) if term.is_flag else values

    return {name: array(name, term) for name, term in columns.items()}


def _expression(term: Term, read: Reader) -> pl.Expr:
    if term.is_flag:
        # Polars holds a bit for each flag. This spreads them to bytes ten times faster than a cast.
        return pl.when(read(term)).then(_ONE_BYTE).otherwise(_ZERO_BYTE)
    # Float32 is widened only when its cases are made, which may be one class at a time.
    is_float32 = term.op == "number" and term.value.dtype == pl.Float32
    return pl.col(term.value.id) if is_float32 else read(term)
