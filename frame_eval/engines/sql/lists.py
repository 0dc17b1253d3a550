"""Unpacks list columns into a column per class, with the rules that validate the lists."""

from dataclasses import replace
from functools import partial

import polars as pl

from frame_eval.checks import messages
from frame_eval.checks.rules import Rule
from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql.dialects import item_field
from frame_eval.engines.sql.nodes import Node
from frame_eval.engines.sql.table import Table
from frame_eval.engines.sql.values import raw
from frame_eval.formula.term import Term
from frame_eval.reading import inputs
from frame_eval.reading.examples import is_ignored_row
from frame_eval.request.labels import comparable, item_dtype, named_score_dtypes
from frame_eval.request.request import Request
from frame_eval.request.source import Column


class UnpackedLists:
    """Exposes the CTE of unpacked `rows`, the `request` rewritten for it, and the `rules`."""

    def __init__(self, table: Table, request: Request) -> None:
        self._table, self._dialect, self._layout = table, table.ctes.dialect, request.layout
        self._ignored, self.rules = is_ignored_row(request), list[Rule]()
        layout = request.layout
        labels = self._spread(layout.labels, holds_scores=False)
        models = tuple(
            replace(m, columns=self._spread(m.columns, holds_scores=not layout.predicted))
            for m in layout.models
        )
        self.request = replace(request, layout=replace(layout, labels=labels, models=models))
        self.rows = table.flush()

    def _spread(self, columns: tuple[Column, ...], *, holds_scores: bool) -> tuple[Column, ...]:
        if not (columns and columns[0].is_packed):
            return columns
        packed = columns[0]
        if (dtypes := named_score_dtypes(packed)) is not None:
            values, dtype = self._by_name(packed, dtypes[0]), dtypes[1]
        else:
            values, dtype = self._by_place(packed), item_dtype(packed)
        ids = (self._table.column_for("of_class", value) for value in values)
        return tuple(Column(packed.name, column_id, dtype, not holds_scores) for column_id in ids)

    def _by_place(self, packed: Column) -> list[Node]:
        places, length = self._layout.places, self._number(self._dialect.list_length(raw(packed)))
        is_wrong = self._read(packed, length != len(places))
        message = partial(messages.wrong_length, packed.name, len(places))
        shortest = length.filter(is_wrong).min()
        self.rules.append(Rule(is_wrong.sum() > 0, message, [shortest, is_wrong.sum()]))
        return [self._dialect.list_item(raw(packed), n.integer(place + 1)) for place in places]

    def _by_name(self, packed: Column, labels: pl.DataType) -> list[Node]:
        dialect, known = self._dialect, self._layout.known_as(labels)
        classes = comparable(labels, known)
        kind = "double" if classes.dtype.is_numeric() else "text"
        label = n.cast(item_field("label"), kind)
        names = self._table.define("labels", dialect.list_map(raw(packed), label))
        scores = self._table.define("scores", dialect.list_map(raw(packed), item_field("score")))
        lookups = (n.list_position(names, n.cast(dialect.literal(c), kind)) for c in classes)
        places = [self._table.define("place", lookup) for lookup in lookups]
        matched = n.balanced(n.add, [dialect.one_if(n.is_not_null(place)) for place in places])
        is_wrong = self._number(matched) != self._number(self._dialect.list_length(raw(packed)))
        rows = self._read(packed, is_wrong).sum()
        message = partial(messages.unmatched_scores, packed.name, known)
        self.rules.append(Rule(rows > 0, message, [rows]))
        return [self._dialect.list_item(scores, place) for place in places]

    def _number(self, value: Node) -> Term:
        return inputs.exact(Column("", self._table.column_for("count", value), pl.Int64()))

    def _read(self, packed: Column, condition: Term) -> Term:
        """Restrict the condition to rows that have a list and are not ignored."""
        condition &= ~inputs.is_missing(packed)
        return condition if self._ignored is None else condition & ~self._ignored
