"""Splits a statement into stages for Spark, with the arithmetic of intervals in NumPy between them.

That arithmetic runs on a row per group, but as SQL it would be most of the plan.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import exp

from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql.as_sql import SqlTranslator
from frame_eval.engines.sql.nodes import Node
from frame_eval.engines.sql.table import CteBuilder, tables_of
from frame_eval.formula.levels import LEVEL_NAME, of_reference
from frame_eval.formula.operations import CROSSINGS, FLAGS, OPERATIONS
from frame_eval.formula.steps import Block, Graph, Key
from frame_eval.formula.term import UNITY, Rows, Term, apply, rewrite, walk

# Spark's analyzer resolves a CTE in two or three passes, and by default stops after 100.
_DEEPEST = 30
_ROW_BY_ROW = {"constant"} | {
    name for name, op in OPERATIONS.items() if op.numpy is not None and not op.takes_precision
}
# A term of a few of these operations stays in SQL, since it is not worth a trip to Python.
_PLAIN, _FEW = {"constant", "add", "sub", "mul", "div", "abs", "where", "fill_null", *FLAGS}, 12


class Stage(NamedTuple):
    """A SELECT, whose result later stages read as `table`. `block` computes further `columns`."""

    table: str
    text: str
    columns: tuple[str, ...] = ()
    block: Block | None = None


class FinishingTranslator(SqlTranslator):
    """For a table of aggregates. It leaves arithmetic to NumPy if the statement allows that."""

    def _translate(self, term: Term) -> Node:
        ctes = self.table.ctes
        if not ctes.uses_numpy or term.is_flag:
            return super()._translate(term)
        subterms = walk([term], CROSSINGS)
        parts = walk([term], stop_at={part.op for part in subterms} - _ROW_BY_ROW)
        steps = [part.op for part in parts if part.op in _ROW_BY_ROW]
        if LEVEL_NAME in set(subterms) or (len(steps) <= _FEW and _PLAIN.issuperset(steps)):
            return super()._translate(term)
        inputs = {
            part: self.table.column_for("operand", self.number(part))
            for part in parts
            if part.op not in _ROW_BY_ROW
        }
        # A placeholder, which keeps the inputs from being pruned until `split` replaces it.
        call = n.call("numpy", n.integer(len(ctes.numpy_columns)), *map(n.column, inputs.values()))
        column = self.table.define("numpy", call, needs_join=True)
        ctes.numpy_columns[column.name] = term, inputs
        return column


class _FlatGraph(Graph):
    def on_rows(self, term: Term, table: object) -> Key:
        """SQL has already repeated each group's values on its rows."""
        return self.value(term)


def hoisted(term: Term) -> Term:
    """The term with arithmetic moved out of `of_level` and `of_reference`, to share one stage."""

    @functools.cache
    def outside(part: Term, side: str) -> Term:
        if part.op not in _ROW_BY_ROW:
            return Term(side, (part,), Rows.LEVELS)
        return apply(part.op, *(outside(arg, side) for arg in part.args), value=part.value)

    def change(part: Term) -> Term:
        if part.op not in ("of_level", "of_reference") or part.args[0].op not in _ROW_BY_ROW:
            return part
        moved = outside(part.args[0], part.op)
        # A level may have no reference, and arithmetic on nulls does not always give null.
        return moved if part.op == "of_level" else moved.filter(of_reference(UNITY) == 1)

    return rewrite(term, change, stop_at={"of_level", "of_reference", *CROSSINGS})


def split(ctes: CteBuilder, last: exp.Select, prefix: str) -> Iterator[Stage]:
    """The stages in order, with tables named after `prefix`. The last one gives the result."""
    depths: dict[str, int] = {}
    for name, cte in ctes.definitions.items():
        query, table = cte.this, f"{prefix}_{len(depths)}"
        depths[name] = 1 + max((depths.get(source, 0) for source in tables_of(query)), default=0)
        if columns := tuple(v.alias for v in query.expressions if v.alias in ctes.numpy_columns):
            text = ctes.write(n.select({}, query.args["from_"].name, star=True))
            yield Stage(table, text, columns, _compile(ctes, columns))
        elif depths[name] == _DEEPEST:
            yield Stage(table, ctes.write(n.select({}, name, star=True)))
        else:
            continue
        cte.set("this", n.select({}, exp.Table(this=n.quoted(table)), star=True))
        depths[name] = 1
    yield Stage(prefix, ctes.write(last))


def _compile(ctes: CteBuilder, columns: tuple[str, ...]) -> Block:
    """A block that computes these columns. Its inputs are keyed by their column names."""
    graph, definitions = _FlatGraph(), [ctes.numpy_columns[name] for name in columns]
    for _, inputs in definitions:
        graph.keys.update(inputs)
    return graph.compile(term for term, _ in definitions)
