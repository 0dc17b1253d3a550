"""Computes terms over classes, on a table of slots. A slot is one class of one group.

CTEs are merged by UNION ALL and GROUP BY, not by joins. That way null keys match, and a CTE may
lack a group.
"""

from collections.abc import Iterable, Sequence
from functools import partial

from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql.as_sql import SqlTranslator, Totals
from frame_eval.engines.sql.cases import CLASS_KEY, CaseCte, Frame
from frame_eval.engines.sql.nodes import Columns, Node
from frame_eval.engines.sql.problems import ProblemTables
from frame_eval.engines.sql.stages import FinishingTranslator
from frame_eval.engines.sql.table import Table
from frame_eval.formula.classes import (
    PER_KEYS,
    Binarization,
    Scope,
    broadcast,
    by_scope,
    per_class,
    per_group,
)
from frame_eval.formula.columns import IS_CHOSEN, UNIT
from frame_eval.formula.operations import AGGREGATES, CROSSINGS
from frame_eval.formula.term import ONE, Rows, Term, aggregate, rewrite, walk
from frame_eval.request.layout import Kind

_IS_LISTED = "is_listed"
# The name of a CTE, and its value columns.
_Part = tuple[str, Sequence[str]]


class Slots:
    def __init__(self, frame: Frame) -> None:
        self._frame, self._ctes = frame, frame.ctes
        self._kind = frame.request.layout.kind
        self._tables: dict[tuple[Scope, bool], ProblemTables] = {}

    def problems(self, scope: Scope, by_class: bool) -> ProblemTables:
        if (scope, by_class) not in self._tables:
            cases = self._frame.cases(scope, by_class)
            self._tables[scope, by_class] = self._tables_of(cases, by_class)
        return self._tables[scope, by_class]

    def values(self, terms: Iterable[Term], by_class: bool, *, is_final: bool = True) -> Totals:
        """A row for each slot, or for each group, with a column for each term.

        The values are final unless they go on to be aggregated, or joined to the cases.
        """
        names = {term: self._ctes.new_column("value") for term in terms}
        translate = self._translator(list(names), by_class)
        if is_final:
            translate = FinishingTranslator(translate.table, translate.known)
        values = {name: translate.number(term) for term, name in names.items()}
        if by_class:
            kept = n.columns(self._frame.keys_of(by_class)[len(self._frame.keys) :])
            return Totals(translate.table.select("slot_values", kept | values), names)
        # All the slots of a group hold the same average, so any one of them will do.
        averages = {name: n.call("max", value) for name, value in values.items()}
        return Totals(translate.table.aggregate("averages", averages), names)

    def of_units(self, terms: list[Term], by_class: bool) -> SqlTranslator:
        """A row for each unit of each slot, or of each group, where the terms can be translated."""
        return self._units(terms, by_class).table(Rows.CASES, terms)

    def every_slot(self) -> str:
        return self._translator([], by_class=True).table.flush()

    def _translator(self, terms: list[Term], by_class: bool) -> SqlTranslator:
        """A row for each slot, where the terms can be translated. A binary group is one slot.

        Without `by_class` the slots are only to be aggregated, and may include one of no class.
        """
        frame, is_binary = self._frame, self._kind is Kind.BINARY
        scopes = by_scope(walk([*terms, *self._row_counts()], CROSSINGS))
        group_parts, class_parts = list[_Part](), list[_Part]()
        known_by_scope: dict[tuple[Scope, bool], dict[Term, Node]] = {}
        operand_of: dict[Term, Term] = {}
        for (scope, of_class), scope_terms in scopes.items():
            operands = [term.args[0] for term in scope_terms]
            if scope.binarization is Binarization.UNITS:
                operands = [_with_totals_from_cases(operand, of_class) for operand in operands]
                tables = self._units(operands, of_class)
            elif scope.binarization in PER_KEYS:
                tables = self._per(operands, of_class, PER_KEYS[scope.binarization])
            else:
                tables = self.problems(scope, of_class)
            operand_of |= zip(scope_terms, operands, strict=True)
            known = known_by_scope[scope, of_class] = {}
            parts = class_parts if of_class and not is_binary else group_parts
            for totals in tables.aggregate(operands):
                parts.append((totals.name, list(totals.columns.values())))
                known |= totals.aggregates()
        # With no keys at all, an aggregate gives its one row even for an empty input.
        grand_totals = frame.totals() if frame.keys else []
        name = self._merged("grouped", frame.keys, group_parts, grand_totals)
        if not is_binary:
            shared = [column for _, columns in group_parts for column in columns]
            spread = self._spread(name, shared, every_class=by_class or self._kind is not Kind.LONG)
            name = self._merged("slots", frame.keys_of(by_class=True), [*class_parts, spread])
            if by_class:
                is_slot = n.all_of(*(n.is_not_null(n.column(c)) for c in (CLASS_KEY, _IS_LISTED)))
                name = self._ctes.filter("class_slots", name, is_slot)

        table, values = Table(self._ctes, name, frame.keys), dict[Term, Node]()
        values[IS_CHOSEN] = frame.reader().is_chosen(n.column(CLASS_KEY))
        for key, scope_terms in scopes.items():
            in_scope = SqlTranslator(table, known_by_scope[key])
            values |= {term: in_scope.number(operand_of[term]) for term in scope_terms}
        return SqlTranslator(table, values)

    def _tables_of(self, cases: CaseCte, by_class: bool) -> ProblemTables:
        of_broadcast = partial(self.values, by_class=by_class, is_final=False)
        return ProblemTables(cases, self._frame.parts, of_broadcast)

    def _units(self, terms: list[Term], by_class: bool) -> ProblemTables:
        """A case for each unit of each group, or of each slot."""
        keys, parts = self._frame.keys_of(by_class), []
        unit_terms = {t.args[0]: t for t in walk(terms, CROSSINGS) if t.op == "per_unit"}
        names = {term: self._ctes.new_column("of_unit") for term in unit_terms}
        for (scope, of_class), sums in by_scope(unit_terms).items():
            cases = self.problems(scope, of_class).table(Rows.CASES, [t.args[0] for t in sums])
            values = {names[term]: cases.aggregate(term.args[0].sum()) for term in sums}
            table = Table(self._ctes, cases.table.flush(), keys)
            parts.append((table.aggregate("unit_sums", values, [UNIT.value]), list(values)))
        cte = self._merged("units", [*keys, UNIT.value], parts)
        columns = {unit_terms[term]: n.or_zero(n.column(name)) for term, name in names.items()}
        return self._tables_of(CaseCte(self._ctes, cte, keys, columns), by_class)

    def _per(self, terms: list[Term], by_class: bool, units: Sequence[Term]) -> ProblemTables:
        """A row for each value of `per` in each group, or in each slot."""
        per_terms = [term for term in walk(terms, CROSSINGS) if term.op == "per_value"]
        operands = [term.args[0] for term in per_terms]
        totals = Slots(self._frame.by_unit(units)).values(operands, by_class, is_final=False)
        columns = {term: n.column(totals.columns[term.args[0]]) for term in per_terms}
        keys = self._frame.keys_of(by_class)
        return self._tables_of(CaseCte(self._ctes, totals.name, keys, columns), by_class)

    def _row_counts(self) -> list[Term]:
        """Row counts that together cover every row, so that every group gets its slots."""
        is_binary, rows = self._kind is Kind.BINARY, ONE.sum()
        counts = [per_class(rows) if is_binary else per_group(rows, Binarization.EXAMPLES)]
        if self._frame.request.drops_rows:
            counts.append((per_class if is_binary else per_group)(rows, Binarization.DROPPED))
        return counts

    def _spread(self, groups: str, columns: list[str], every_class: bool) -> _Part:
        """Copy each group's values to all its slots, or to one slot with a null class."""
        values = {**n.columns([*self._frame.keys, *columns]), _IS_LISTED: n.double(1)}
        values[CLASS_KEY] = n.column(CLASS_KEY) if every_class else n.NULL
        query = n.select(values, groups)
        if every_class:
            query = n.joined(query, self._frame.classes, side="LEFT")
        return self._ctes.add("spread", query), [*columns, _IS_LISTED]

    def _merged(
        self, hint: str, keys: list[str], parts: Sequence[_Part], totals: Sequence[Columns] = ()
    ) -> str:
        if len(parts) == 1 and not totals:
            return parts[0][0]
        ctes, absent = self._ctes, n.as_double(n.NULL)
        blank = {column: absent for _, columns in parts for column in columns}
        shared = n.columns(keys) | blank
        queries = [n.select(shared | n.columns(filled), name) for name, filled in parts]
        if totals:
            key_values = {key: n.column(key) if key in totals[0] else n.NULL for key in keys}
            grand_totals = ctes.add("grand_totals", n.values_table(totals))
            queries.append(n.select(key_values | blank, grand_totals))
        table = Table(ctes, ctes.add("parts", n.union_all(queries)), keys)
        return table.aggregate(hint, {column: n.call("max", n.column(column)) for column in blank})


def _with_totals_from_cases(term: Term, by_class: bool) -> Term:
    """A term of the units, in which a nested total of a `per_unit` column is summed from the cases.

    The total is the same, and the units, which are costly to build, are then read only once.
    """

    def from_cases(part: Term) -> Term:
        if part.op != "sum":
            return part
        summand = part.args[0]
        # `Units` divides a column by the number of identical rows, and its total multiplies back.
        if summand.op == "mul" and summand.args[0].op == "div":
            (column, divisor), factor = summand.args[0].args, summand.args[1]
            summand = column if divisor is factor else summand
        if summand.op != "per_unit" or (summand.args[0].op == "per_class") != by_class:
            return part
        scoped = summand.args[0]
        return broadcast(Term(scoped.op, (scoped.args[0].sum(),), scoped.rows, scoped.value))

    def within(part: Term) -> Term:
        if part.op not in AGGREGATES:
            return part
        return aggregate(part.op, rewrite(part.args[0], from_cases, CROSSINGS))

    return rewrite(term, within, AGGREGATES | CROSSINGS)
