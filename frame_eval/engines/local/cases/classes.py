"""Labels as positions among the classes, and list columns as a column per class."""

from dataclasses import replace

import numpy as np
import polars as pl

from frame_eval.engines.local.cases import messages
from frame_eval.engines.local.cases.audit import (
    check_discrete,
    check_exact,
    check_spelling,
    is_complete,
)
from frame_eval.engines.local.cases.codes import positions
from frame_eval.errors import EvalError, listing
from frame_eval.formula.as_numpy import Array
from frame_eval.request.layout import Kind
from frame_eval.request.request import Request
from frame_eval.request.source import TEXT, Column, is_number


def find_classes(frame: pl.DataFrame, request: Request) -> pl.Series:
    """The classes of the whole frame: those given, or those observed, sorted."""
    layout = request.layout
    if layout.classes is not None:
        return layout.classes
    found = pl.Series(dtype=layout.class_dtype)
    for model in layout.models if layout.kind is not Kind.BINARY else []:
        columns = [layout.class_col] if layout.class_col else [*layout.labels, *model.columns]
        rows = frame.lazy().filter(is_complete(request, [model]))
        for column in columns:
            distinct = rows.select(column.expr.unique()).collect().to_series()
            check_discrete(column.name, distinct.head(100))
            found = pl.concat([found, distinct.cast(found.dtype)]).unique().sort()
            check_spelling(column.name, found if column.is_text else [])
    return found


def comparable(labels: pl.Series, classes: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Both in one dtype. Labels match classes of another type by how they are written."""
    if labels.dtype == classes.dtype:
        return labels, classes
    if is_number(labels.dtype) and is_number(classes.dtype):
        whole = not any(s.dtype.is_float() or s.dtype.is_decimal() for s in (labels, classes))
        common = pl.Int128 if whole else pl.Float64
        return labels.cast(common), classes.cast(common)
    if labels.dtype.is_float() and isinstance(classes.dtype, TEXT):
        return labels.cast(pl.Float64), classes.cast(pl.String).cast(pl.Float64, strict=False)
    return labels.cast(pl.String), classes.cast(pl.String)


def class_codes(name: str, labels: pl.Series, classes: pl.Series) -> Array:
    codes = positions(*comparable(labels, classes))
    if (codes < 0).any():
        strangers = labels.filter(codes < 0).unique(maintain_order=True)
        check_discrete(name, strangers.head(100))
        raise EvalError(messages.unknown_class(name, listing(strangers), listing(classes)))
    return codes


def unpack(frame: pl.DataFrame, request: Request) -> tuple[pl.DataFrame, Request]:
    """The same problem with each list column spread into a column per class."""
    layout = request.layout
    added: list[pl.Series] = []

    def spread(columns: tuple[Column, ...], holds_scores: bool) -> tuple[Column, ...]:
        if not columns[0].is_packed:
            return columns
        assert layout.classes is not None
        packed, read = columns[0], _scores if holds_scores else _memberships
        lists = frame[packed.id]
        present = lists.drop_nulls()
        lists_only = present if isinstance(lists.dtype, pl.List) else present.arr.to_list()
        matrix = read(packed.name, lists_only, layout.classes)
        series = [pl.Series(f"{packed.id}_{k}", values) for k, values in enumerate(matrix)]
        if lists.has_nulls():
            place = pl.select(pl.when(lists.is_not_null()).then(lists.is_not_null().cum_sum() - 1))
            series = [values.gather(place.to_series()) for values in series]
        added.extend(series)
        return tuple(Column(packed.name, s.name, s.dtype, None, not holds_scores) for s in series)

    labels = spread(layout.labels, False)
    models = tuple(
        replace(m, columns=spread(m.columns, not layout.predicted)) for m in layout.models
    )
    if not added:
        return frame, request
    unpacked = replace(request, layout=replace(layout, labels=labels, models=models))
    return pl.DataFrame(frame.to_dict() | {s.name: s for s in added}), unpacked


def _scores(name: str, lists: pl.Series, classes: pl.Series) -> Array:
    lengths = lists.list.len()
    if wrong := (lengths != len(classes)).sum():
        found = listing(lengths.filter(lengths != len(classes)).unique().sort())
        raise EvalError(
            f"{name!r} holds lists of length {found} in {wrong:,} row(s), and classes names"
            f" {len(classes)}. Every list needs one score for each class."
        )
    flat = lists.explode() if len(lists) else pl.Series(dtype=pl.Float64)
    if flat.dtype.is_integer() and flat.count():
        check_exact(name, flat.min(), flat.max())
    values = (flat if flat.dtype.is_float() else flat.cast(pl.Float64)).to_numpy()
    by_row = values.reshape(len(lists), len(classes))
    by_class = np.empty(by_row.shape[::-1], values.dtype)
    for start in range(0, len(lists), 256):  # a band at a time stays in cache
        by_class[:, start : start + 256] = by_row[start : start + 256].T
    return by_class


def _memberships(name: str, lists: pl.Series, classes: pl.Series) -> Array:
    lengths = lists.list.len().to_numpy()
    matrix = np.zeros((len(classes), len(lists)), bool)
    if lengths.any():
        labels = lists.filter(lengths > 0).explode()
        is_full = len(classes) > 1 and (lengths == len(classes)).all() and is_number(labels.dtype)
        if is_full and set(labels.unique()) <= {0, 1}:
            raise EvalError(
                f"{name!r} looks like a 0 or 1 for each class, but a list holds the labels that"
                " apply. Give indicators as a mapping from class to column, or as a struct."
            )
        matrix[class_codes(name, labels, classes), np.repeat(np.arange(len(lists)), lengths)] = True
    return matrix
