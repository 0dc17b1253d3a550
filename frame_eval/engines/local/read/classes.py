"""Labels as positions among the classes."""

from functools import partial

import numpy as np
import polars as pl

from frame_eval.checks import rules
from frame_eval.engines.local.codes import positions
from frame_eval.engines.local.read.columns import Input, Reader, find
from frame_eval.engines.local.read.validate import Checks
from frame_eval.formula.operations import Array
from frame_eval.formula.term import Term
from frame_eval.request import labels as request_labels
from frame_eval.request.layout import Layout
from frame_eval.request.request import Request


def find_classes(rows: Input, request: Request) -> pl.Series:
    """The classes of the whole frame, where the call does not list them."""
    layout = request.layout
    seen: dict[Term, pl.Series] = {}
    frame = rows.frame().lazy()
    for column, kept, flag in rules.class_sources(request):
        counted = frame if kept is None else frame.filter(Reader()(kept))
        distinct = counted.select(column.expr.drop_nulls().unique()).collect().to_series()
        distinct = distinct.cast(layout.class_dtype or distinct.dtype).alias("class")
        seen[flag] = pl.concat([seen.get(flag, distinct), distinct])
    classes = pl.concat(seen.values()).unique().sort()
    label = pl.col("class").cast(pl.String) if column.is_text else pl.col("class")
    known = {flag: pl.col("class").is_in(values.implode()) for flag, values in seen.items()}
    known[rules.CLASS_LABEL] = label
    if column.is_text:
        known[rules.FIRST_SPELLING] = label.min().over(label.str.strip_chars().str.to_lowercase())
    # Scores that were passed as labels have a rule of their own, with a better message.
    if not (classes.dtype.is_numeric() and (classes.cast(pl.Float64) % 1 != 0).any()):
        read = Reader()
        read.known |= known
        checks, find_in = (
            Checks(rules.class_rules(request)),
            partial(find, classes.to_frame(), read),
        )
        checks.validate(
            dict(zip(checks.statistics, find_in(checks.statistics), strict=True)), find_in
        )
    if order := layout.declared_order:
        return classes.gather(classes.cast(pl.Enum(order), strict=False).arg_sort(nulls_last=True))
    return classes


def are_chosen(layout: Layout, classes: pl.Series) -> Array:
    """For each class, whether `only` keeps it."""
    if layout.only is None:
        return np.ones(len(classes), bool)
    if layout.classes is None:
        return class_codes(classes, pl.Series(layout.only, strict=False)) >= 0
    return np.isin(np.arange(len(classes)), layout.only)


def comparable(labels: pl.Series, classes: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Both in one dtype."""
    classes = request_labels.comparable(labels.dtype, classes)
    return labels.cast(classes.dtype), classes


def class_codes(labels: pl.Series, classes: pl.Series) -> Array:
    """Each label's position among the classes, or -1."""
    return positions(*comparable(labels, classes))
