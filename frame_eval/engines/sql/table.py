"""Collects the CTEs of one SELECT, and adds columns to tables one CTE at a time."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

from sqlglot import exp

from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql.dialects import Dialect
from frame_eval.engines.sql.nodes import Columns, Node
from frame_eval.formula.term import Term

_LONGEST_CHAIN = 2


class CteBuilder:
    def __init__(self, dialect: Dialect, reserved: Iterable[str] = ()) -> None:
        """No CTE takes a reserved name, so none shadows the user's table."""
        self.dialect = dialect
        self.definitions: dict[str, exp.CTE] = {}
        self._reserved = {name.lower() for name in reserved}
        self._numbers = count(1)
        # Whether NumPy may compute columns; and for each one, its term and its operands' columns.
        self.uses_numpy = False
        self.numpy_columns: dict[str, tuple[Term, dict[Term, str]]] = {}

    def add(self, hint: str, query: Node, *, materialized: bool = False) -> str:
        names = (hint if k == 1 else f"{hint}_{k}" for k in count(1))
        name = next(x for x in names if x not in self.definitions and x not in self._reserved)
        alias = exp.TableAlias(this=exp.to_identifier(name))
        cte = exp.CTE(this=query, alias=alias, materialized=materialized or None)
        self.definitions[name] = cte
        return name

    def filter(self, hint: str, source: str, where: Node) -> str:
        return self.add(hint, n.select({}, source, star=True, where=where))

    def new_column(self, hint: str) -> str:
        return f"{hint}_{next(self._numbers)}"

    def fan_out(self, hint: str, source: str, shared: Columns, rows: Sequence[Columns]) -> str:
        """A CTE with a row for each row of the source and each of `rows`."""
        alike = {k: value for k, value in rows[0].items() if all(r[k] == value for r in rows)}
        varying = [{k: value for k, value in row.items() if k not in alike} for row in rows]
        if not varying[0]:
            return self.add(hint, n.select({**shared, **alike}, source))
        return self.add(hint, self.dialect.fan_out(source, {**shared, **alike}, varying))

    def drop_unused_columns(self, last: exp.Select) -> None:
        """Each CTE drops the columns whose names never come up after it."""
        read = _column_names(last)
        for cte in reversed(self.definitions.values()):
            cte.set("this", _narrowed(cte.this, read))
            read |= _column_names(cte.this)

    def write(self, last: exp.Select) -> str:
        """The text of `last`, with the CTEs that it depends on."""
        read = tables_of(last)
        for name, cte in reversed(self.definitions.items()):
            if name in read:
                read |= tables_of(cte.this)
        last.set(
            "with_", exp.With(expressions=[c for k, c in self.definitions.items() if k in read])
        )
        return self.dialect.write(last)


class _Layer(NamedTuple):
    """Where a pending column goes: after `joins` joins, and `depth` CTEs after the last one."""

    joins: int = 0
    depth: int = 0


class Table:
    """A grouped table. New columns stay pending, so that independent ones share a CTE."""

    def __init__(
        self, ctes: CteBuilder, name: str, keys: Sequence[str], order: str = "score"
    ) -> None:
        """`order` is the column that running totals follow."""
        self.ctes, self.keys, self.order = ctes, list(keys), order
        self._hint = self._name = name
        self._pending: dict[str, tuple[_Layer, Node]] = {}

    def define(self, hint: str, value: Node, *, needs_join: bool = False) -> Node:
        """The value as a column, to be written once however often it is used.

        Each join doubles Spark's plan, so the columns that need one share as few as they can.
        """
        if isinstance(value, exp.Column | exp.Literal):
            return value
        for name, (_, earlier) in self._pending.items():
            if earlier == value:
                return n.column(name)
        used = (c.name for c in value.find_all(exp.Column) if c.name in self._pending)
        last = max((self._pending[name][0] for name in used), default=_Layer())
        layer = _Layer(last.joins + 1) if needs_join else _Layer(last.joins, last.depth + 1)
        name = self.ctes.new_column(hint)
        self._pending[name] = layer, value
        return n.column(name)

    def column_for(self, hint: str, value: Node) -> str:
        """The name of a column that holds the value, to group by."""
        value = n.as_double(value) if isinstance(value, exp.Literal) else value
        return self.define(hint, value).name

    def over_group(self, op: str, value: Node) -> Node:
        """On each row, the sum, max or min of its group."""
        return self.define(f"group_{op}", n.window(n.call(op, value), self.keys))

    def running(self, op: str, value: Node, *, descending: bool, inclusive: bool = True) -> Node:
        order = n.ranked(n.column(self.order), descending=descending)
        total = n.window(n.call(op, value), self.keys, order, inclusive=inclusive)
        return self.define(f"running_{op}", total)

    def previous(self, value: Node) -> Node:
        """The value in the group's row before this one, in rising order."""
        order = exp.Order(expressions=[n.ordered(n.column(self.order))])
        keys = list(map(n.column, self.keys))
        lag = exp.Window(this=n.call("lag", value), partition_by=keys, order=order, over="OVER")
        return self.define("previous", lag)

    def join(self, cte: str, columns: Sequence[str], on: Sequence[str]) -> None:
        """Left-join these columns of another CTE on the keys `on`, with nulls matching."""
        self._name = self.ctes.add(f"{self._hint}_with", joined(self.flush(), cte, columns, on))

    def flush(self) -> str:
        """Write the pending columns, and return the name of the CTE that has them all."""
        layers: dict[_Layer, dict[str, Node]] = defaultdict(dict)
        for name, (layer, value) in self._pending.items():
            layers[layer][name] = value
        self._pending = {}
        # An optimiser may inline a chain of CTEs into one expression, which doubles in size with
        # each CTE. So a long chain gets optimisation barriers.
        for depth, layer in enumerate(sorted(layers), 1):
            values, dialect, is_last = layers[layer], self.ctes.dialect, depth == len(layers)
            is_barrier = len(layers) > _LONGEST_CHAIN and (is_last or depth % _LONGEST_CHAIN == 0)
            if is_barrier:
                values = {
                    name: v if v.find(exp.Window) else dialect.opaque(v)
                    for name, v in values.items()
                }
            stores = is_barrier and is_last and dialect.materializes_input
            query = self._widened(values)
            self._name = self.ctes.add(f"{self._hint}_plus", query, materialized=stores)
        return self._name

    def select(self, hint: str, values: Columns, where: Node = n.TRUE) -> str:
        """A CTE of the keys and these values."""
        query = n.select({**n.columns(self.keys), **values}, self.flush(), where=where)
        return self.ctes.add(hint, query)

    def aggregate(
        self, hint: str, values: Columns, also_by: Sequence[str] = (), where: Node = n.TRUE
    ) -> str:
        keys = [*self.keys, *also_by]
        query = n.select({**n.columns(keys), **values}, self.flush(), where=where, group_by=keys)
        return self.ctes.add(hint, query)

    def _widened(self, values: Columns) -> Node:
        return n.select(values, self._name, star=True)


def joined(rows: str, other: str, columns: Iterable[str], on: Sequence[str]) -> Node:
    query = n.select({}, rows)
    query.set("expressions", [exp.column(exp.Star(), rows), *(n.column(c, other) for c in columns)])
    matches = (n.is_not_distinct(n.column(key, rows), n.column(key, other)) for key in on)
    return n.joined(query, other, n.all_of(*matches), side="LEFT")


def tables_of(query: Node) -> set[str]:
    return {table.name for table in query.find_all(exp.Table)}


def _column_names(query: Node) -> set[str]:
    return {column.name for column in query.find_all(exp.Column)}


def _narrowed(cte: Node, read: set[str]) -> Node:
    # The arms of a union match by position.
    if not isinstance(cte, exp.Select):
        return cte
    kept = [value for value in cte.expressions if _is_needed(value, read)]
    return exp.Select(**{**cte.args, "expressions": kept or cte.expressions})


def _is_needed(value: Node, read: set[str]) -> bool:
    is_named = isinstance(value, exp.Alias | exp.Column) and not value.is_star
    if not is_named or value.alias_or_name in read:
        return True
    # UNNEST adds rows as well as a column, so it must stay.
    return any(call.name == "UNNEST" for call in value.find_all(exp.Anonymous))
