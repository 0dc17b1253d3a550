"""The arguments for rows and cells that cannot be used as they are: `ignore`, `invalid`, a mask."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from frame_eval.errors import EvalError, one_of
from frame_eval.request.labels import can_hold, holds_labels, item_dtype, plain
from frame_eval.request.layout import Kind, Layout
from frame_eval.request.source import Source, holding


def parse_ignore(source: Source, layout: Layout, options: Mapping[str, Any]) -> tuple[Any, ...]:
    if (ignore := options.get("ignore")) is None:
        return ()
    is_several = isinstance(ignore, Iterable) and not isinstance(ignore, str)
    ignored = tuple(map(plain, ignore if is_several else [ignore]))
    if not layout.labels:
        raise EvalError("ignore names labels, and this call has none. Filter the frame instead.")
    for column in layout.labels:
        if holds_labels(column, layout.classes):
            raise EvalError(
                f"ignore leaves out a row by its label, and {column.name!r} lists several. For a"
                " label of each token, explode the columns first."
            )
        dtype = item_dtype(column) if column.is_packed else column.dtype
        for label in ignored:
            if label is None or label != label:
                raise EvalError('ignore takes labels. For null or NaN, pass missing="drop".')
            if not can_hold(pl.String() if column.is_text else dtype, label):
                raise EvalError(
                    f"ignore={label!r} is not a possible label: {holding(source, column)}."
                )
    if (pos_label := options.get("pos_label")) in ignored:
        raise EvalError(f"{pos_label!r} is both pos_label and in ignore, which leaves no positive.")
    return ignored


def counts_invalid(layout: Layout, options: Mapping[str, Any]) -> bool:
    if one_of("invalid", options.get("invalid", "raise"), ["raise", "wrong"]) == "raise":
        return False
    if layout.is_graded:
        raise EvalError('invalid="wrong" is for prediction=. In correct=, fill nulls with False.')
    if not layout.predicted or not layout.labels or layout.is_soft:
        raise EvalError('invalid="wrong" needs prediction=, and a label to compare it with.')
    if layout.kind is Kind.MULTILABEL:
        raise EvalError(
            'invalid="wrong" takes one prediction a row. With several labels, fill an invalid'
            ' prediction with no label, or leave it out with missing="mask".'
        )
    return True


def require_maskable(layout: Layout) -> None:
    if layout.kind not in (Kind.MULTILABEL, Kind.LONG):
        raise EvalError(
            'missing="mask" leaves out one class of a multilabel example. With one label an'
            ' example, pass missing="drop".'
        )
