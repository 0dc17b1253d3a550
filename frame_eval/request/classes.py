"""The classes that `only` selects, and the order of ordinal classes."""

import math
from collections.abc import Sequence, Set
from itertools import count
from typing import Any

import polars as pl

from frame_eval.errors import EvalError, listing, unknown
from frame_eval.request.labels import can_hold, parse_classes
from frame_eval.request.layout import Kind, Layout
from frame_eval.request.source import TEXT


def parse_only(only: Any, layout: Layout) -> tuple[Any, ...] | None:
    """The chosen classes: their positions where the classes are listed, else their labels."""
    if only is None:
        return None
    if layout.kind is Kind.BINARY:
        raise EvalError("only chooses among several classes, and this is a binary problem.")
    if isinstance(only, str | int):
        only = [only]
    labels = parse_classes(list(only) if isinstance(only, Set) else only, "only").to_list()
    if layout.class_names is None:
        assert layout.class_dtype is not None
        if impossible := [label for label in labels if not can_hold(layout.class_dtype, label)]:
            raise EvalError(
                f"only names {listing(impossible)}, which labels of {layout.class_dtype} cannot be."
            )
        return tuple(labels)
    names = layout.class_names.to_list()
    # A struct's fields can only be text, whatever the classes are.
    positions = {str(name): k for k, name in enumerate(names)} | dict(zip(names, count()))
    selected = [positions.get(label, positions.get(str(label))) for label in labels]
    if None in selected:
        raise unknown("class in only", labels[selected.index(None)], names)
    return tuple(selected)


def require_order(metric: str, layout: Layout) -> None:
    label = layout.labels[0]
    is_declared = isinstance(label.dtype, pl.Enum) and not label.is_alphabetical
    if isinstance(label.dtype, TEXT) and not (layout.is_ordered or is_declared):
        raise EvalError(
            f"{metric} needs the classes in order, and {label.name!r} holds plain text. List them"
            " from lowest to highest in classes=, or make it an Enum or an ordered Categorical."
        )


def grades_of(layout: Layout, classes: Sequence[Any]) -> list[float]:
    """Each class's rank, or NaN for a class that the declared order lacks."""
    dtype, order = layout.labels[0].dtype, list(classes)
    if not layout.is_ordered and isinstance(dtype, pl.Enum):
        order = list(dtype.categories)
    elif not layout.is_ordered:
        order.sort(key=float if dtype.is_numeric() else None)
    ranks = {label: float(k) for k, label in enumerate(order)}
    return [ranks.get(label, math.nan) for label in classes]
