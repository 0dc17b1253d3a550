"""The data checks: one row of aggregates, and the first rule that it breaks."""

import math
import re
from collections.abc import Callable
from functools import partial

import polars as pl

from frame_eval.engines.local.cases import messages
from frame_eval.engines.local.cases.audit import required_columns
from frame_eval.engines.local.cases.needs import Needs
from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql.as_sql import edge
from frame_eval.engines.sql.cases import CLASS, Frame
from frame_eval.engines.sql.nodes import Node
from frame_eval.engines.sql.values import as_number, raw
from frame_eval.errors import listing
from frame_eval.request.layout import Kind, Model
from frame_eval.request.source import Column


class Checks:
    def __init__(self, frame: Frame, needs: Needs) -> None:
        self._frame, self._request, self._read = frame, frame.request, frame.read
        self._script, self._dialect = frame.script, frame.script.dialect
        self._probes: dict[Node, str] = {}
        self._rules: dict[Node, Node] = {}
        self._negatives: list[Node] = []
        for model in self._request.layout.models:
            self._check(model, needs)
        self._check_class_spelling()
        probes = {name: probe for probe, name in self._probes.items()} or {"n": n.count()}
        self._findings = self._script.step("findings", n.select(probes, frame.input))
        problem = n.first_of(self._rules.items()) if self._rules else n.as_text(n.NULL)
        checks = self._script.step("checks", n.select({"problem": problem}, self._findings))
        # For a WHERE: true, or else the query fails.
        self.passed = n.scalar(self._dialect.passes(n.column("problem")), checks)

    def negative_label(self) -> Node:
        """The label that is not `pos_label`, or null where the rows do not show it."""
        if not self._negatives:
            return n.NULL
        return n.scalar(n.call("coalesce", *self._negatives, n.NULL), self._findings)

    def _check(self, model: Model, needs: Needs) -> None:
        request, layout = self._request, self._request.layout
        self._kept = self._read.is_kept(model)
        for column in [] if request.drops_missing else required_columns(request, [model]):
            rows = self._probe("missing", n.count(self._read.is_missing(column)))
            self._rule(n.gt(rows, n.integer(0)), partial(messages.missing, column.name), rows)
        two_valued = [c for c in layout.two_valued(model) if c.dtype != pl.Boolean]
        for alike in [[c] for c in two_valued] if layout.kind is Kind.MULTILABEL else [two_valued]:
            self._check_labels(alike)
        if request.weight is not None:
            self._check_weights(request.weight)
        for column in [] if layout.predicted else model.columns:
            self._check_exact(column)
            self._check_ranges(column, needs)
        for column in self._frame.class_columns(model):
            self._check_classes(column)
        if needs.sum_to_one:
            self._check_sums(model, needs.sum_to_one)

    def _check_labels(self, columns: list[Column]) -> None:
        # Two labels at most means that the least and the greatest of the other labels agree.
        read, pos_label, ends = self._read, self._request.pos_label, []
        for column in columns:
            name, label = column.name, read.as_label(column)
            too_many = partial(messages.third_label, name, pos_label)
            if pos_label is None:
                too_many = partial(messages.no_inferred_positive, name)
            if column.dtype == pl.Null and read.holds_numbers(column):
                text = self._ends(n.when(n.is_null(label), n.as_text(raw(column))))
                self._rule(n.is_present(text[0]), too_many, self._both(*text, quote=True))
            ends += self._ends(n.when(n.negated(read.is_positive(column)), label))
            low, high = (
                ends if len(ends) == 2 else (n.call(f, *ends) for f in ("least", "greatest"))
            )
            self._negatives.append(low)
            broken = n.ne(low, high)
            if pos_label is None:
                inferred = n.among(low, [n.integer(0), n.integer(-1)])
                broken = n.any_of(broken, n.negated(inferred))
            for end in (low, high) if read.holds_numbers(column) else ():
                continuous = partial(messages.continuous_labels, name)
                self._rule(n.all_of(broken, self._is_fraction(end)), continuous, end)
            if read.holds_text(column):
                positive = self._dialect.literal(pos_label)
                for one, other in ((positive, low), (positive, high), (low, high)):
                    alike = n.all_of(n.ne(one, other), n.eq(_folded(one), _folded(other)))
                    both = self._both(one, other, quote=True)
                    self._rule(alike, partial(messages.several_spellings, name), both)
            elif column.dtype == pl.Null:  # read as floats, though most likely integers
                low, high = (self._without_point(end) for end in (low, high))
            self._rule(broken, too_many, self._both(low, high, quote=read.holds_text(column)))

    def _check_weights(self, weight: Column) -> None:
        low, high = self._ends(as_number(weight))
        bad = partial(messages.bad_weight, weight.name)
        self._rule(n.lt(low, n.double(0)), bad, low)
        self._rule(n.eq(high, n.double(math.inf)), bad, high)
        least, greatest = map(n.double, messages.WEIGHT_RANGE)
        extreme = n.all_of(n.lt(n.double(0), high), _outside(high, high, least, greatest))
        self._rule(extreme, partial(messages.extreme_weight, weight.name), high)

    def _check_exact(self, score: Column) -> None:
        limit = messages.MAX_EXACT_INTEGER
        if score.dtype == pl.Null:
            # Whatever the type, only its cast can be compared, and that rounds limit + 1 down.
            is_float = self._read.has_type(score, self._dialect.float_types)
            values, limit = n.when(n.negated(is_float), as_number(score)), limit - 1
        elif score.dtype.is_integer() or score.dtype.is_decimal():
            values = raw(score)
        else:
            return
        for end in self._ends(values):
            beyond = _outside(end, end, n.integer(-limit), n.integer(limit))
            self._rule(beyond, partial(messages.inexact_integer, score.name), end)

    def _check_ranges(self, score: Column, needs: Needs) -> None:
        for allowed in needs.ranges:
            is_float32 = self._read.is_float32(score)
            least, greatest = (edge(end, is_float32) for end in (allowed.low, allowed.high))
            values = as_number(score)
            rows = self._count(_outside(values, values, least, greatest))
            message = partial(messages.out_of_range, score.name, reason=allowed.reason)
            self._rule(n.gt(rows, n.integer(0)), message, *self._ends(values))

    def _check_classes(self, column: Column) -> None:
        classes, value = self._request.layout.classes, raw(column)
        stranger = n.TRUE if classes is None else n.is_null(self._read.as_class(column))
        if column.dtype.is_float():
            fraction, _ = self._ends(n.when(n.all_of(stranger, self._is_fraction(value)), value))
            continuous = partial(messages.continuous_labels, column.name)
            self._rule(n.is_present(fraction), continuous, fraction)
        if classes is not None:
            ends = self._ends(n.when(stranger, n.as_text(value)))
            message = partial(messages.unknown_class, column.name, classes=listing(classes))
            self._rule(n.is_present(ends[0]), message, self._both(*ends, quote=column.is_text))

    def _check_class_spelling(self) -> None:
        layout = self._request.layout
        columns = self._frame.class_columns(layout.models[0])
        if layout.classes is not None or not columns or not columns[0].is_text:
            return
        text = n.as_text(n.column(CLASS))
        spelled = n.select({"spelling": text, "folded": _folded(text)}, self._frame.classes)
        low, high = (n.call(op, n.column("spelling")) for op in ("min", "max"))
        clash = {"clash": n.when(n.ne(low, high), self._both(low, high, quote=True))}
        clashes = n.select(clash, self._script.step("spellings", spelled), group_by=["folded"])
        found = n.scalar(n.call("min", n.column("clash")), self._script.step("clashes", clashes))
        self._rule(n.is_present(found), partial(messages.several_spellings, columns[0].name), found)

    def _check_sums(self, model: Model, needed_by: str) -> None:
        total = n.balanced(n.add, list(map(as_number, model.columns)))
        gap = n.call("abs", n.sub(total, n.double(1)))
        is_off = n.lt(n.double(messages.SUM_TOLERANCE + 1e-9), gap)
        rows, (example, _) = self._count(is_off), self._ends(n.when(is_off, total))
        message = partial(messages.not_summing_to_one, model.name, needed_by=needed_by)
        self._rule(n.gt(rows, n.integer(0)), message, rows, example)

    def _probe(self, hint: str, aggregate: Node) -> Node:
        if aggregate not in self._probes:
            self._probes[aggregate] = self._script.new_column(hint)
        return n.column(self._probes[aggregate])

    def _count(self, condition: Node) -> Node:
        return self._probe("rows", n.count(n.all_of(self._kept, condition)))

    def _ends(self, values: Node) -> list[Node]:
        return [self._probe(op, n.call(op, n.when(self._kept, values))) for op in ("min", "max")]

    def _rule(self, broken: Node, message: Callable[..., str], *findings: Node) -> None:
        # A message holds users' text only as its repr, and so holds no NUL of theirs.
        pieces = re.split("\0([0-9])", message(*(f"\0{k}" for k in range(len(findings)))))
        parts = [
            n.as_text(findings[int(piece)]) if k % 2 else self._dialect.text(piece)
            for k, piece in enumerate(pieces)
        ]
        self._rules.setdefault(broken, n.call("concat", *parts))

    def _both(self, one: Node, other: Node, *, quote: bool) -> Node:
        """Two values as a listing, or one if they are equal."""
        mark = [self._dialect.text("'")] * quote
        first, second = ([*mark, n.as_text(value), *mark] for value in (one, other))
        rest = n.call("concat", self._dialect.text(", "), *second)
        return n.call("concat", *first, n.when(n.ne(one, other), rest, self._dialect.text("")))

    def _without_point(self, value: Node) -> Node:
        return n.call("regexp_replace", n.as_text(value), *map(self._dialect.text, ("[.]0$", "")))

    def _is_fraction(self, value: Node) -> Node:
        return n.ne(n.as_double(value), self._dialect.floor(n.as_double(value)))


def _outside(low: Node, high: Node, least: Node, greatest: Node) -> Node:
    return n.any_of(n.lt(low, least), n.gt(high, greatest))


def _folded(text: Node) -> Node:
    return n.call("lower", n.call("trim", text))
