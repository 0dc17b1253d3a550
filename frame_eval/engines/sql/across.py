"""Comparisons across levels: each level against its reference, and all pairs of levels."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import polars as pl

from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql.as_sql import SqlTranslator, Totals
from frame_eval.engines.sql.cases import Frame
from frame_eval.engines.sql.nodes import Columns, Node
from frame_eval.engines.sql.slots import Slots
from frame_eval.engines.sql.stages import FinishingTranslator, hoisted
from frame_eval.engines.sql.table import Table, joined
from frame_eval.engines.sql.values import raw, typed
from frame_eval.formula.columns import UNIT
from frame_eval.formula.levels import ARE_DISTINCT, IS_REFERENCE, LEVEL_NAME, operands
from frame_eval.formula.term import Term, outer_aggregates
from frame_eval.queries import shapes
from frame_eval.queries.query import Query
from frame_eval.request.source import Column

_MAX_LEVELS_SHOWN = 20


def level_keys(columns: Sequence[Column]) -> list[str]:
    return [f"level_{k + 1}" for k in range(len(columns))]


class SqlLevelTable:
    """Builds the CTEs of a comparison, with a row for each slot and level."""

    def __init__(self, query: Query, frame: Frame) -> None:
        self._query, self._frame, self._ctes = query, frame, frame.ctes
        self._across, uses_numpy = query.request.across, frame.ctes.uses_numpy
        # The form in which each of the query's terms is computed.
        self._forms = {term: hoisted(term) if uses_numpy else term for term in query.every_term}
        self._terms = list(self._forms.values())
        keys, self._ids = query.request.keys, [column.id for column in self._across.columns]
        # The input's keys that are in every grouping set.
        in_every_set = set(keys.columns).intersection(*keys.grouping_sets)
        self._common_keys = [key.id for key in keys.columns if key in in_every_set]
        self._raw = list(map(raw, self._across.columns))
        self._names = level_keys(self._across.columns)
        self._slot_keys = frame.keys_of(query.by_class)
        self.keys = [*self._slot_keys, *self._names]

    def per_level(self) -> Totals:
        """The query's terms for each level, except the reference levels."""
        frame, terms = self._frame, self._terms
        reference_terms, shared = operands(terms, "of_reference"), operands(terms, "with_reference")
        if self._across.reference is not None:
            frame.require(self._references_exist())
        level_slots, translate = self._level_values()
        if reference_terms:
            reference, keys = self._reference()
            totals = reference.values(reference_terms.values(), self._query.by_class)
            translate.join(totals, keys)
            translate.known |= {t: totals.nodes()[v] for t, v in reference_terms.items()}
            if shared:
                self._add_products(translate, shared, level_slots, reference, keys, {})
        levels = n.columns(self._names)
        matches = [self._is_level(level, levels.values()) for level in self._across.reference or ()]
        translate.known[IS_REFERENCE] = is_reference = n.any_of(*matches) if matches else n.TRUE
        if shared := operands(terms, "with_levels"):
            self._add_level_products(translate, shared, level_slots, is_reference)
        names = {term: self._ctes.new_column("value") for term in self._forms}
        values = {name: translate.number(self._forms[term]) for term, name in names.items()}
        kept = n.negated(is_reference) if matches else n.TRUE
        return Totals(translate.table.select("contrasts", levels | values, kept), names)

    def over_pairs(self) -> Totals:
        """The query's terms, which aggregate over pairs of levels, for each slot."""
        ctes, terms, (level_slots, levels) = self._ctes, self._terms, self._level_values()
        levels.known[LEVEL_NAME] = self._name(n.columns(self._names).values())
        firsts, seconds = operands(terms, "first"), operands(terms, "second")
        names = {term: ctes.new_column(term.op) for term in (*firsts, *seconds)}
        values = {name: levels.number(term.args[0]) for term, name in names.items()}
        others = {f"other_{name}": n.column(name) for name in self._names}
        left = n.columns(self._names) | {names[term]: values.pop(names[term]) for term in firsts}
        cte = levels.table.select("firsts", left, self._few_pairs())
        table = Table(ctes, cte, self._slot_keys)
        table.join(levels.table.select("seconds", others | values), [*others, *values], table.keys)
        known = {term: n.column(name) for term, name in names.items()}
        known[ARE_DISTINCT] = n.any_of(*(n.is_distinct(n.column(k), v) for k, v in others.items()))
        pairs = FinishingTranslator(table, known)
        if shared := operands(terms, "with_second"):
            self._add_products(pairs, shared, level_slots, level_slots, self._slot_keys, others)
        totals = pairs.totals("over_pairs", outer_aggregates(terms))
        cte, columns = totals.name, totals.columns.values()
        if self._slot_keys:  # a total has its row even if the frame has none
            slots = Slots(self._frame).values([], self._query.by_class).name
            cte = ctes.add("every_slot", joined(slots, cte, columns, self._slot_keys))
        per_slot = FinishingTranslator(Table(ctes, cte, self._slot_keys), totals.nodes())
        names = {term: ctes.new_column("value") for term in self._forms}
        values = {name: per_slot.number(self._forms[term]) for term, name in names.items()}
        return Totals(per_slot.table.select("gaps", values), names)

    def _few_pairs(self) -> Node:
        """A guard on the number of pairs. It counts them in the coarsest groups, from the keys."""
        rows = Table(self._ctes, self._frame.input, self._common_keys)
        cte = rows.aggregate("levels", {}, self._ids)
        size = {"size": n.as_double(n.count())}
        cte = Table(self._ctes, cte, self._common_keys).aggregate("sizes", size)
        pairs = n.call("sum", n.mul(n.column("size"), n.column("size")))
        dialect, is_too_many = self._ctes.dialect, n.gt(pairs, n.integer(shapes.MAX_PAIRS))
        check = n.select({"problem": n.when(is_too_many, dialect.text(shapes.TOO_MANY_PAIRS))}, cte)
        return dialect.guard(n.column("problem"), self._ctes.add("limit_check", check))

    def _level_values(self) -> tuple[Slots, SqlTranslator]:
        frame, level_terms = self._frame, operands(self._terms, "of_level")
        slots = Slots(frame.split(frame.input, dict(zip(self._names, self._raw, strict=True))))
        totals = slots.values(level_terms.values(), self._query.by_class)
        known = {term: n.column(totals.columns[operand]) for term, operand in level_terms.items()}
        return slots, FinishingTranslator(Table(self._ctes, totals.name, self._slot_keys), known)

    def _reference(self) -> tuple[Slots, list[str]]:
        """The reference's slots, and the keys on which they join to a level's."""
        frame, ctes, common_keys, ids = self._frame, self._ctes, self._common_keys, self._ids
        if self._across.reference is not None:
            matches = [self._is_level(level, self._raw) for level in self._across.reference]
            rows = ctes.filter("reference_rows", frame.input, n.any_of(*matches))
            return Slots(frame.split(rows, {})), self._slot_keys
        # The reference is the rest: copy each row to every other level of its coarsest group.
        levels = {f"rest_of_{k}": value for k, value in zip(self._names, self._raw, strict=True)}
        values = {**levels, "size": n.count()}
        cte = Table(ctes, frame.input, common_keys).aggregate("levels", values, ids)
        table, size = Table(ctes, cte, common_keys), n.column("size")
        others = n.sub(table.over_group("count", size), n.integer(1))
        rests, overall = n.mul(n.as_double(others), size), Table(ctes, table.flush(), [])
        per_row = n.mul(n.integer(shapes.FEW_LEVELS), overall.over_group("sum", size))
        allowed = n.call("greatest", n.integer(shapes.MAX_REST_ROWS), per_row)
        is_too_many = n.gt(overall.over_group("sum", rests), allowed)
        problem = n.when(is_too_many, ctes.dialect.text(shapes.TOO_MANY_RESTS))
        cte = ctes.filter("few_levels", overall.flush(), ctes.dialect.passes(problem))
        crossed = ctes.add("every_level", joined(frame.input, cte, levels, common_keys))
        is_other = n.any_of(*(n.is_distinct(n.column(k), value) for k, value in levels.items()))
        rows = ctes.filter("rest_rows", crossed, is_other)
        named = dict(zip(self._names, map(n.column, levels), strict=True))
        return Slots(frame.split(rows, named)), self.keys

    def _add_products(
        self,
        translate: SqlTranslator,
        terms: Mapping[Term, Term],
        first: Slots,
        second: Slots,
        on: Sequence[str],
        second_keys: Columns,
    ) -> None:
        """Sum the products of two sides' per-unit values, for a covariance. The sides are joined on
        the unit and `on`. The result is also grouped by `second_keys`.
        """
        ctes, unit, side_ctes, sides = self._ctes, str(UNIT.value), [], []
        key_columns = n.columns(self._names), second_keys or n.columns(on)
        for slots, side_keys in zip((first, second), key_columns, strict=True):
            units = slots.of_units(list(terms.values()), self._query.by_class)
            sides.append({ctes.new_column("moves"): units.number(t) for t in terms.values()})
            values = n.columns([*self._slot_keys, unit]) | {**side_keys, **sides[-1]}
            side_ctes.append(ctes.add("moves", n.select(values, units.table.flush())))
        both = Table(ctes, side_ctes[0], [*self.keys, *second_keys])
        both.join(side_ctes[1], [*second_keys, *sides[1]], [*on, unit])
        names = {term: ctes.new_column("shared") for term in terms}
        sums = {
            name: n.call("sum", n.mul(n.column(a), n.column(b)))
            for name, a, b in zip(names.values(), *sides, strict=True)
        }
        translate.table.join(both.aggregate("shared", sums), list(sums), both.keys)
        translate.known |= {term: n.or_zero(n.column(name)) for term, name in names.items()}

    def _add_level_products(
        self, translate: SqlTranslator, terms: Mapping[Term, Term], slots: Slots, is_reference: Node
    ) -> None:
        """Like `_add_products`, against each unit's total over the other reference levels."""
        units, sums = slots.of_units(list(terms.values()), self._query.by_class), {}
        same_unit = [*self._slot_keys, str(UNIT.value)]
        for term, operand in terms.items():
            own = units.table.define("moves", units.number(operand))
            counted = n.when(is_reference, own, n.double(0))
            total = units.table.define("total", n.window(n.call("sum", counted), same_unit))
            name = self._ctes.new_column("shared")
            sums[name] = n.call("sum", n.mul(own, n.sub(total, counted)))
            translate.known[term] = n.or_zero(n.column(name))
        totals = Table(self._ctes, units.table.flush(), self.keys).aggregate("shared", sums)
        translate.table.join(totals, list(sums), self.keys)

    def _references_exist(self) -> str:
        """A check, for `Frame.require`, whose problem lists the levels if a reference is absent."""
        ctes, text, reference = self._ctes, self._ctes.dialect.text, self._across.reference
        assert reference is not None
        cte = Table(ctes, self._frame.input, self._ids).aggregate("levels", {})
        table = Table(ctes, cte, [])
        table.order = table.column_for("name", self._name(self._raw))
        name = n.column(table.order)
        rank = table.running("count", name, descending=False)
        ranks = map(n.integer, range(1, _MAX_LEVELS_SHOWN + 1))
        listed = [n.call("max", n.when(n.eq(rank, k), name)) for k in ranks]
        more = n.when(n.gt(n.count(), n.integer(_MAX_LEVELS_SHOWN)), text("and more"))
        level_list = n.call("concat_ws", text(", "), *listed, more)
        branches = []
        for level in reference:
            before, after = self._across.unknown_level(level, "\0").split("\0")
            is_absent = n.eq(n.count(self._is_level(level, self._raw)), n.integer(0))
            branches.append((is_absent, n.call("concat", text(before), level_list, text(after))))
        return table.aggregate("reference_checks", {"problem": n.case_when(branches)})

    def _is_level(self, level: tuple[Any, ...], values: Any) -> Node:
        parts = zip(self._across.columns, values, level, strict=True)
        return n.all_of(*(self._equals(*part) for part in parts))

    def _equals(self, column: Column, key: Node, value: Any) -> Node:
        """Whether the key equals a value that the user gave. The result is never null."""
        dialect, dtype = self._ctes.dialect, column.dtype
        if value is None:
            return n.is_null(key)
        literal = dialect.text(str(value))
        if dtype.is_numeric() and type(value) in (int, float, Decimal):
            literal = dialect.literal(value)
            literal = typed(literal, dtype) if dtype.is_float() else literal
        elif dtype in (pl.Boolean, pl.Date):
            literal = typed(literal, dtype, n.try_cast)
        elif isinstance(value, datetime) and value.tzinfo is not None and not column.is_text:
            literal = n.try_cast(literal, "timestamptz")  # a plain timestamp would lose the offset
        elif dtype == pl.Datetime or (isinstance(value, date) and not column.is_text):
            literal = n.try_cast(literal, "timestamp")
        else:
            key = n.as_text(key)
        return n.call("coalesce", n.eq(key, literal), n.FALSE)

    def _name(self, values: Any) -> Node:
        dialect = self._ctes.dialect
        texts = (
            dialect.time_as_text(value) if column.dtype == pl.Datetime else n.as_text(value)
            for column, value in zip(self._across.columns, values, strict=True)
        )
        parts = [n.call("coalesce", text, dialect.text("null")) for text in texts]
        return n.call("concat_ws", dialect.text(", "), *parts)
