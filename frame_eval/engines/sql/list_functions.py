"""Reading a list, which DuckDB and Spark spell differently. Places count from 1."""

from sqlglot import exp

from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql.nodes import Node

_ITEM = "list_item"


class ListFunctions:
    def length(self, items: Node) -> Node:
        return n.call("len", items)

    def item(self, items: Node, place: Node) -> Node:
        """Null past the end."""
        return n.call("list_extract", items, place)

    def position(self, items: Node, value: Node) -> Node:
        """Null where the list lacks the value."""
        return n.call("nullif", n.call("array_position", items, value), n.integer(0))

    def fields(self, structs: Node, name: str, kind: str | None = None) -> Node:
        """One field of each struct in a list, cast to `kind`."""
        value = exp.Dot(this=exp.to_identifier(_ITEM), expression=exp.to_identifier(name))
        return self._each(structs, value if kind is None else n.cast(value, kind))

    def _each(self, items: Node, value: Node) -> Node:
        each = exp.Comprehension(this=value, expression=exp.to_identifier(_ITEM), iterator=items)
        return exp.Array(expressions=[each])


class SparkListFunctions(ListFunctions):
    def length(self, items: Node) -> Node:
        return n.call("array_size", items)

    def item(self, items: Node, place: Node) -> Node:
        return n.call("try_element_at", items, n.cast(place, "int"))

    def _each(self, items: Node, value: Node) -> Node:
        each = exp.Lambda(this=value, expressions=[exp.to_identifier(_ITEM)])
        return n.call("transform", items, each)
