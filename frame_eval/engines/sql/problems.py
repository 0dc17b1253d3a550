"""Terms of binary problems: the tables that they run over, and their aggregates."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql.as_sql import Translator, aggregated
from frame_eval.engines.sql.cases import Cases
from frame_eval.engines.sql.sweep import sweep
from frame_eval.engines.sql.table import Table
from frame_eval.formula.term import AGGREGATES, Rows, Term


@dataclass(frozen=True, eq=False)
class Part:
    """A step with at most one row for each problem, and the columns that it has values in."""

    name: str
    columns: Sequence[str]


class Problems:
    def __init__(self, cases: Cases, *, counts_cases: bool = False) -> None:
        self._cases, self._script, self._counts_cases = cases, cases.script, counts_cases

    def aggregate(self, terms: Iterable[Term]) -> tuple[list[Part], dict[Term, str]]:
        """The aggregates that these terms are made of: a part for each table, and their columns."""
        by_table: dict[Rows | Term | None, list[Term]] = defaultdict(list)
        for term in outer_aggregates(terms):
            by_table[term.args[0].rows].append(term)
        parts: list[Part] = []
        names: dict[Term, str] = {}
        for rows, wanted in by_table.items():
            translate = self.table(rows, [term.args[0] for term in wanted])
            names |= {term: self._script.new_column(term.op) for term in wanted}
            values = {names[term]: translate.aggregate(term) for term in wanted}
            hint = f"{rows.value if isinstance(rows, Rows) else 'bins'}_totals"
            parts.append(Part(translate.table.aggregate(hint, values), list(values)))
        return parts, names

    def table(self, rows: Rows | Term | None, terms: Iterable[Term] = ()) -> Translator:
        """The cases, the sweep, or the bins of an index with all that these terms need."""
        if isinstance(rows, Term):
            return self._bins(rows, outer_aggregates(terms))
        return self._sweep if rows is Rows.SWEEP else self._cases.translator()

    @cached_property
    def _sweep(self) -> Translator:
        return sweep(self._cases, counts_cases=self._counts_cases)

    def _bins(self, index: Term, wanted: list[Term]) -> Translator:
        source = self.table(index.rows)
        position = source.table.define("bin", source(index))
        source.known[index] = position
        names = {term: self._script.new_column(term.op) for term in wanted}
        values = {name: source.aggregate(term) for term, name in names.items()}
        name = source.table.aggregate("bins", values, [position.name])
        table = Table(self._script, name, self._cases.keys, position.name)
        # An aggregate of the whole group is that of its bins' own.
        known = {
            term: aggregated(
                term,
                n.column(name) if term.rows is index else table.overall(term.op, n.column(name)),
            )
            for term, name in names.items()
        }
        return Translator(table, known)


def outer_aggregates(terms: Iterable[Term]) -> list[Term]:
    """The aggregates in these terms that lie within no other."""
    found: dict[Term, None] = {}

    def visit(term: Term) -> None:
        if term not in found:
            found[term] = None
            for arg in () if term.op in AGGREGATES else term.args:
                visit(arg)

    for term in terms:
        visit(term)
    return [term for term in found if term.op in AGGREGATES]
