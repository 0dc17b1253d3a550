"""Labels as positions among the classes."""

import polars as pl

from frame_eval.checks import rules
from frame_eval.engines.local.cases.audit import audit, finder
from frame_eval.engines.local.cases.codes import positions
from frame_eval.engines.local.cases.values import Reader
from frame_eval.formula.as_numpy import Array
from frame_eval.formula.term import Term
from frame_eval.request import labels as request_labels
from frame_eval.request.layout import Kind
from frame_eval.request.request import Request


def find_classes(frame: pl.DataFrame, request: Request) -> pl.Series:
    """The classes of the whole frame, as results name them: those given, or those observed."""
    layout = request.layout
    if layout.classes is not None or layout.kind is Kind.BINARY:
        return pl.Series() if layout.class_names is None else layout.class_names
    seen: dict[Term, pl.Series] = {}
    for column, kept, flag in rules.class_sources(request):
        rows = frame.lazy() if kept is None else frame.lazy().filter(Reader()(kept))
        distinct = rows.select(column.expr.drop_nulls().unique()).collect().to_series()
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
        audit(rules.class_rules(request), finder(classes.to_frame(), read))
    if order := layout.declared_order:
        return classes.gather(classes.cast(pl.Enum(order), strict=False).arg_sort(nulls_last=True))
    return classes


def comparable(labels: pl.Series, classes: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Both in one dtype."""
    classes = request_labels.comparable(labels.dtype, classes)
    return labels.cast(classes.dtype), classes


def class_codes(labels: pl.Series, classes: pl.Series) -> Array:
    """Each label's position among the classes, or -1."""
    return positions(*comparable(labels, classes))
