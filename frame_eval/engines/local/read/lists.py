"""List columns as a column per class."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from frame_eval.checks import messages
from frame_eval.engines.local.read.classes import class_codes
from frame_eval.engines.local.read.columns import Input, Selection
from frame_eval.engines.local.read.validate import check_exact
from frame_eval.errors import EvalError, listing
from frame_eval.formula.operations import Array
from frame_eval.reading.examples import is_ignored_row
from frame_eval.request.labels import (
    Packing,
    holds_labels,
    item_dtype,
    named_score_dtypes,
    packing_of,
)
from frame_eval.request.layout import Layout
from frame_eval.request.request import Request
from frame_eval.request.source import Column, is_number


class Unpacker:
    """`request` is the same problem, with each list column spread into a column per class."""

    def __init__(self, request: Request) -> None:
        self._layout = layout = request.layout
        self._ignored, self._lists = (
            is_ignored_row(request),
            list[tuple[Column, Packing, tuple[Column, ...]]](),
        )
        labels = self._spread(layout.labels, holds_scores=False)
        models = tuple(
            replace(model, columns=self._spread(model.columns, holds_scores=not layout.predicted))
            for model in layout.models
        )
        unpacked = replace(layout, labels=labels, models=models)
        self.request = replace(request, layout=unpacked) if self._lists else request

    def _spread(self, columns: tuple[Column, ...], *, holds_scores: bool) -> tuple[Column, ...]:
        if not (columns and columns[0].is_packed):
            return columns
        packed, classes = columns[0], self._layout.classes
        assert classes is not None
        packing, dtype = packing_of(packed, classes, holds_scores=holds_scores), item_dtype(packed)
        if holds_scores:
            dtype = (named_score_dtypes(packed) or [dtype])[-1]
            dtype = dtype if dtype.is_float() else pl.Float64()
        elif packing is Packing.LABELS:
            dtype = pl.Boolean()
        ids = (f"{packed.id}_{k}" for k in range(len(classes)))
        spread = tuple(
            Column(packed.name, own, dtype, is_membership=not holds_scores) for own in ids
        )
        self._lists.append((packed, packing, spread))
        return spread

    def unpack(self, rows: Input) -> Input:
        if self._layout.labels:
            _refuse_sequences(rows, self._layout)
        added = {}
        for packed, packing, columns in self._lists:
            lists = rows[packed]
            is_read = lists.is_not_null()
            if self._ignored is not None:
                is_read &= pl.Series(~Selection([self._ignored]).arrays(rows)[self._ignored])
            place = (
                None if is_read.all() else pl.select(pl.when(is_read).then(is_read.cum_sum() - 1))
            )
            present = lists if place is None else lists.filter(is_read)
            lists_only = present if isinstance(lists.dtype, pl.List) else present.arr.to_list()
            matrix = _READERS[packing](packed.name, lists_only, self._layout)
            for column, values in zip(columns, matrix, strict=True):
                series = pl.Series(column.id, values).cast(column.dtype)
                added[column.id] = series if place is None else series.gather(place.to_series())
        lists_ids = {packed.id for packed, _, _ in self._lists}
        return Input(
            {k: v for k, v in rows.columns.items() if k not in lists_ids} | added, rows.keys
        )


def _refuse_sequences(rows: Input, layout: Layout) -> None:
    """Lists of labels are sets. Lists that repeat a label and pair up item by item are not."""
    truth = layout.labels[0]
    for guess in (model.columns[0] for model in layout.models if layout.predicted):
        if holds_labels(truth, layout.classes) and holds_labels(guess, layout.classes):
            a, b = (rows[c].cast(pl.List(c.dtype.inner)).list for c in (truth, guess))  # type: ignore[attr-defined]
            has_repeats = (a.n_unique() < a.len()).any() or (b.n_unique() < b.len()).any()
            if has_repeats and (a.len() == b.len()).all() and not _is_multi_hot(a.explode()):
                raise EvalError(
                    f"{truth.name!r} and {guess.name!r} look like sequences with a label for each"
                    " token, and a list is read as a set of labels. To judge each token, explode"
                    " both columns first. If they are sets, remove the repeats."
                )


def _is_multi_hot(items: pl.Series) -> bool:
    return is_number(items.dtype) and set(items.unique()) <= {0, 1}


def _items(name: str, lists: pl.Series, classes: int) -> pl.Series:
    """The items of lists that hold one for each class, end to end."""
    lengths = lists.list.len()
    if wrong := (lengths != classes).sum():
        found = listing(lengths.filter(lengths != classes).unique().sort())
        raise EvalError(messages.wrong_length(name, classes, found, f"{wrong:,}"))
    return lists.explode() if len(lists) else pl.Series(dtype=pl.Float64)


def _floats(name: str, scores: pl.Series) -> Array:
    if scores.dtype.is_integer() and scores.count():
        check_exact(name, scores.min(), scores.max())
    return (scores if scores.dtype.is_float() else scores.cast(pl.Float64)).to_numpy()


def _scores(name: str, lists: pl.Series, layout: Layout) -> list[Array]:
    places = layout.places
    by_row = _floats(name, _items(name, lists, len(places))).reshape(len(lists), len(places))
    by_class = np.empty(by_row.shape[::-1], by_row.dtype)
    for start in range(0, len(lists), 256):  # transposing 256 rows at a time stays in cache
        by_class[:, start : start + 256] = by_row[start : start + 256].T
    return [by_class[place] for place in places]


def _indicators(name: str, lists: pl.Series, layout: Layout) -> list[pl.Series]:
    places = layout.places
    items = _items(name, lists, len(places))
    return [items.gather_every(len(places), place) for place in places]


def _named_scores(name: str, lists: pl.Series, layout: Layout) -> list[Array]:
    lengths, count = lists.list.len().to_numpy(), len(layout.places)
    if not lengths.any():
        return list(np.full((count, len(lists)), np.nan))
    items = lists.filter(lengths > 0).explode().struct
    labels, scores = items.field("label"), _floats(name, items.field("score"))
    classes = layout.known_as(labels.dtype)
    cells = _codes(name, labels, classes), np.repeat(np.arange(len(lists)), lengths)
    matrix, is_named = (
        np.full((count, len(lists)), np.nan, scores.dtype),
        np.zeros((count, len(lists)), bool),
    )
    matrix[cells], is_named[cells] = scores, True
    if rows := np.count_nonzero(is_named.sum(axis=0) < lengths):
        raise EvalError(messages.unmatched_scores(name, classes, f"{rows:,}"))
    return list(matrix)


def _memberships(name: str, lists: pl.Series, layout: Layout) -> list[Array]:
    assert layout.classes is not None
    classes, lengths = layout.classes, lists.list.len().to_numpy()
    matrix = np.zeros((len(classes), len(lists)), bool)
    if lengths.any():
        labels = lists.filter(lengths > 0).explode()
        is_full = len(classes) > 1 and (lengths == len(classes)).all()
        if is_full and _is_multi_hot(labels):
            raise EvalError(
                f"{name!r} looks like a 0 or 1 for each class, but with numbers as classes a list"
                " holds the labels that apply. Cast it to Booleans, or list names in classes=."
            )
        matrix[_codes(name, labels, classes), np.repeat(np.arange(len(lists)), lengths)] = True
    return list(matrix)


def _codes(name: str, labels: pl.Series, classes: pl.Series) -> Array:
    codes = class_codes(labels, classes)
    if (codes < 0).any():
        strangers = listing(labels.filter(codes < 0).unique(maintain_order=True))
        raise EvalError(messages.unknown_class(name, classes, strangers))
    return codes


_READERS: dict[Packing, Callable[[str, pl.Series, Layout], Sequence[Array | pl.Series]]] = {
    Packing.SCORES: _scores,
    Packing.NAMED_SCORES: _named_scores,
    Packing.MULTI_HOT: _indicators,
    Packing.LABELS: _memberships,
}
