"""Labels as positions among the classes, and list columns as a column per class."""

from dataclasses import replace

import numpy as np
import polars as pl

from frame_eval.checks import messages, rules
from frame_eval.engines.local.cases.audit import audit, check_exact, finder
from frame_eval.engines.local.cases.codes import positions
from frame_eval.engines.local.cases.values import Reader
from frame_eval.errors import EvalError, listing
from frame_eval.formula.as_numpy import Array
from frame_eval.formula.term import Term
from frame_eval.request import labels as request_labels
from frame_eval.request.layout import Kind, Layout
from frame_eval.request.request import Request
from frame_eval.request.source import Column, is_number


def find_classes(frame: pl.DataFrame, request: Request) -> pl.Series:
    """The classes of the whole frame: those given, or those observed, in order."""
    layout = request.layout
    if layout.classes is not None or layout.kind is Kind.BINARY:
        return pl.Series() if layout.classes is None else layout.classes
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


def unpack(frame: pl.DataFrame, request: Request) -> tuple[pl.DataFrame, Request]:
    """The same problem with each list column spread into a column per class."""
    layout = request.layout
    added: list[pl.Series] = []

    def spread(columns: tuple[Column, ...], holds_scores: bool) -> tuple[Column, ...]:
        if not (columns and columns[0].is_packed):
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

    if layout.labels:
        _refuse_sequences(frame, layout)
    labels = spread(layout.labels, False)
    models = tuple(
        replace(m, columns=spread(m.columns, not layout.predicted)) for m in layout.models
    )
    if not added:
        return frame, request
    unpacked = replace(request, layout=replace(layout, labels=labels, models=models))
    return pl.DataFrame(frame.to_dict() | {s.name: s for s in added}), unpacked


def _refuse_sequences(frame: pl.DataFrame, layout: Layout) -> None:
    """Lists of labels are sets. Lists that repeat a label and pair up item by item are not."""
    truth = layout.labels[0]
    for guess in (model.columns[0] for model in layout.models if layout.predicted):
        if truth.is_packed and guess.is_packed:
            a, b = (frame[c.id].cast(pl.List(c.dtype.inner)).list for c in (truth, guess))  # type: ignore[attr-defined]
            has_repeats = (a.n_unique() < a.len()).any() or (b.n_unique() < b.len()).any()
            if has_repeats and (a.len() == b.len()).all() and not _is_multi_hot(a.explode()):
                raise EvalError(
                    f"{truth.name!r} and {guess.name!r} look like sequences with a label for each"
                    " token, and a list is read as a set of labels. To judge each token, explode"
                    " both columns first. If they are sets, remove the repeats."
                )


def _is_multi_hot(items: pl.Series) -> bool:
    return is_number(items.dtype) and set(items.unique()) <= {0, 1}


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
    for start in range(0, len(lists), 256):  # transposing 256 rows at a time stays in cache
        by_class[:, start : start + 256] = by_row[start : start + 256].T
    return by_class


def _memberships(name: str, lists: pl.Series, classes: pl.Series) -> Array:
    lengths = lists.list.len().to_numpy()
    matrix = np.zeros((len(classes), len(lists)), bool)
    if lengths.any():
        labels = lists.filter(lengths > 0).explode()
        is_full = len(classes) > 1 and (lengths == len(classes)).all()
        if is_full and _is_multi_hot(labels):
            raise EvalError(
                f"{name!r} looks like a 0 or 1 for each class, but a list holds the labels that"
                " apply. Give indicators as a mapping from class to column, or as a struct."
            )
        codes = class_codes(labels, classes)
        if (codes < 0).any():
            strangers = listing(labels.filter(codes < 0).unique(maintain_order=True))
            raise EvalError(messages.unknown_class(name, classes, strangers))
        matrix[codes, np.repeat(np.arange(len(lists)), lengths)] = True
    return matrix
