"""Aggregates the terms of binary problems over their cases, sweep or bins."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property

from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql.as_sql import SqlTranslator, Totals
from frame_eval.engines.sql.cases import CaseCte
from frame_eval.engines.sql.sweep import over_sweep, sweep
from frame_eval.engines.sql.table import Table
from frame_eval.formula.operations import AGGREGATES, CROSSINGS
from frame_eval.formula.term import Rows, Term, outer_aggregates


class ProblemTables:
    """The cases of one binarization, their sweep and their bins."""

    def __init__(
        self, cases: CaseCte, parts: Collection[Term], of_broadcast: Callable[[list[Term]], Totals]
    ) -> None:
        """`parts` are all the query's terms. `of_broadcast` computes what `broadcast` takes."""
        self._cases, self._ctes = cases, cases.ctes
        self._parts, self._of_broadcast = parts, of_broadcast
        self._computed: dict[Term, tuple[str, str]] = {}

    def aggregate(self, terms: Iterable[Term]) -> list[Totals]:
        """Compute the outermost aggregates of the terms, in one CTE for each table.

        Spark inlines a CTE wherever it is read. So an aggregate that is nested in another is
        computed again beside it, which is free, and each CTE is read only once.
        """
        outer = outer_aggregates(terms)
        by_table: dict[Rows | Term | None, list[Term]] = defaultdict(list)
        for term in outer:
            by_table[term.args[0].rows].append(term)

        def needs_others(rows: Rows | Term | None) -> bool:
            return bool(_external((term.args[0] for term in by_table[rows]), rows))

        # The tables that need no other come first, since the others are likely to need them.
        for rows in sorted(by_table, key=needs_others):
            aggregates = by_table[rows]
            if all(term in self._computed for term in aggregates):
                continue
            translate = self.table(rows, [term.args[0] for term in aggregates])
            hint = rows.value if isinstance(rows, Rows) else "bins"
            totals = translate.totals(f"{hint}_totals", aggregates)
            self._computed |= {term: (totals.name, name) for term, name in totals.columns.items()}
        by_cte: dict[str, dict[Term, str]] = defaultdict(dict)
        for term in outer:
            by_cte[self._computed[term][0]][term] = self._computed[term][1]
        return [Totals(name, columns) for name, columns in by_cte.items()]

    def table(self, rows: Rows | Term | None, terms: Sequence[Term]) -> SqlTranslator:
        """The cases, the sweep or an index's bins, joined to everything that the terms need."""
        if isinstance(rows, Term):
            translate = self._bins(rows, terms)
        elif rows is Rows.SWEEP:
            # Each use starts from the bare sweep, so that it inherits no other's joins.
            translate = over_sweep(self._cases, self._sweep, self._parts)
        else:
            translate = self._cases.translator()
        external = [term for term in _external(terms, rows) if term not in translate.known]
        keys = self._cases.keys
        for totals in self.aggregate(term for term in external if term.op in AGGREGATES):
            translate.join(totals, keys)
            translate.known |= totals.aggregates()
        if broadcasts := [term for term in external if term.op == "broadcast"]:
            totals = self._of_broadcast([term.args[0] for term in broadcasts])
            translate.join(totals, keys)
            translate.known |= {term: n.column(totals.columns[term.args[0]]) for term in broadcasts}
        if at_scores := [term for term in external if term.op == "at_own_score"]:
            swept = self.table(Rows.SWEEP, [term.args[0] for term in at_scores])
            names = {term: self._ctes.new_column("at_score") for term in at_scores}
            values = {name: swept.number(term.args[0]) for term, name in names.items()}
            cte = swept.table.select("at_scores", {"score": n.column("score"), **values})
            translate.table.join(cte, list(values), [*keys, "score"])
            translate.known |= {term: n.column(name) for term, name in names.items()}
        return translate

    @cached_property
    def _sweep(self) -> str:
        return sweep(self._cases, self._parts)

    def _bins(self, index: Term, terms: Sequence[Term]) -> SqlTranslator:
        aggregates = [t for t in _reachable(terms, index) if t.op in AGGREGATES and t.rows is index]
        source = self.table(index.rows, [index, *(term.args[0] for term in aggregates)])
        position = source.table.column_for("bin", source(index))
        source.known[index] = n.column(position)
        bins = source.totals("bins", aggregates, [position])
        table = Table(self._ctes, bins.name, self._cases.keys, position)
        return SqlTranslator(table, bins.aggregates())


def _reachable(terms: Iterable[Term], rows: Rows | Term | None) -> list[Term]:
    """The terms and their subterms, down to those that another table computes."""
    seen: dict[Term, None] = {}

    def visit(term: Term) -> None:
        if term not in seen:
            seen[term] = None
            # A window over all of a group's cases would put them in one task, so those are joined.
            is_local = term.op not in AGGREGATES or term.args[0].rows is rows is not Rows.CASES
            if is_local and term.op not in CROSSINGS and term.op != "at_own_score":
                for arg in term.args:
                    visit(arg)

    for term in terms:
        visit(term)
    return list(seen)


def _external(terms: Iterable[Term], rows: Rows | Term | None) -> list[Term]:
    """The subterms that must be joined in from another table."""

    def is_external(term: Term) -> bool:
        if term.op in AGGREGATES and term.rows is None:
            return rows is Rows.CASES or term.args[0].rows is not rows
        return term.op in ("broadcast", "at_own_score")

    return list(filter(is_external, _reachable(terms, rows)))
