"""Adjusting a result's p-values for how many there are. Nulls are not tests, and do not count."""

from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql.nodes import Node
from frame_eval.engines.sql.table import Table


def adjusted(table: Table, p_value: Node, method: str | None) -> Node:
    """`table` has no keys, so its windows span the whole result."""
    if method is None:
        return p_value
    table.order = table.column_for("p", p_value)
    tests, rank = table.overall("count", p_value), table.running("count", p_value, falling=False)
    # Equal p-values get their ranks in any order. Sorting by rank keeps the next window to it.
    table.order = rank.name
    if method == "holm":
        bound = n.mul(p_value, n.add(n.sub(tests, rank), n.integer(1)))
        value = table.running("max", bound, falling=False)
    else:
        value = table.running("min", n.div(n.mul(p_value, tests), rank), falling=True)
    return n.when(n.is_present(p_value), n.call("least", value, n.double(1)))
