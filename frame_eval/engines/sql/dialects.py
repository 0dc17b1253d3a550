"""What the engines do differently, beyond the spelling that sqlglot knows."""

import re
from collections.abc import Sequence
from typing import Any

from sqlglot import exp

from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql.nodes import Columns, Node
from frame_eval.errors import EvalError

# All three engines sort NaN above every number, and hold it equal to itself.
NAN = n.as_double(exp.Literal.string("NaN"))


class Dialect:
    name: str
    title: str
    # The engine's names for Float32 and Float64.
    float_types: tuple[str, str]
    # Whether a group's sweep is cut into ranges of scores, to be worked on apart.
    splits_sweep = True
    # Whether the engine must be told to read the input once. A sample would differ at each read.
    materializes_input = False

    def identifier(self, name: str) -> exp.Identifier:
        return n.quoted(name)

    def text(self, value: str) -> Node:
        return exp.Literal.string(value)

    def literal(self, value: Any) -> Node:
        if isinstance(value, str):
            return self.text(value)
        return n.double(value) if isinstance(value, float) else exp.convert(value)

    def passes(self, problem: Node) -> Node:
        """True where the text is null. Otherwise the query fails with that text."""
        raise NotImplementedError

    def is_nan(self, value: Node) -> Node:
        """Never null."""
        return n.call("isnan", value)

    def type_of(self, value: Node) -> Node:
        return n.call("typeof", value)

    def number_or_null(self, value: Node) -> Node:
        """A value of any type as a number."""
        return n.try_cast(value, "double")

    def floor(self, value: Node) -> Node:
        return n.call("floor", value)

    def square(self, value: Node) -> Node:
        return n.mul(value, value)

    def fan_out(self, source: str, shared: Columns, rows: Sequence[Columns]) -> exp.Select:
        """Each row of the source once for each of `rows`, in one pass."""
        arrays = {name: exp.Array(expressions=[row[name] for row in rows]) for name in rows[0]}
        return n.select({**shared, **{k: n.call("unnest", a) for k, a in arrays.items()}}, source)


class DuckDB(Dialect):
    name, title, float_types = "duckdb", "DuckDB", ("FLOAT", "DOUBLE")
    materializes_input = True

    def passes(self, problem: Node) -> Node:
        return n.when(n.is_null(problem), n.TRUE, n.call("error", problem))

    def is_nan(self, value: Node) -> Node:
        # Parquet's statistics skip NaN, and DuckDB would conclude from them that there is none.
        # They do not carry through nextafter(x, x), which is x.
        return n.call("isnan", n.or_zero(n.call("nextafter", value, value)))


class Postgres(Dialect):
    name, title, float_types = "postgres", "PostgreSQL", ("real", "double precision")
    # It can join on keys that may be null only by comparing every pair of rows.
    splits_sweep = False

    def passes(self, problem: Node) -> Node:
        # Plain SQL cannot raise, but a failed cast quotes its input.
        return n.is_null(n.cast(problem, "boolean"))

    def is_nan(self, value: Node) -> Node:
        return n.same(value, NAN)

    def type_of(self, value: Node) -> Node:
        return n.as_text(n.call("pg_typeof", value))

    def number_or_null(self, value: Node) -> Node:
        text = n.as_text(value)
        numeral = self.text("^(-?[0-9]+([.][0-9]+)?(e[-+][0-9]+)?|NaN)$")
        flags = [(n.eq(text, self.text(t)), n.double(k)) for k, t in enumerate(["false", "true"])]
        is_numeral = exp.RegexpLike(this=text, expression=numeral)
        return n.first_of([*flags, (is_numeral, n.as_double(text))])

    def square(self, value: Node) -> Node:
        # Underflow is an error here, and a probability of 1e-200 is not.
        is_tiny = n.lt(n.call("abs", value), n.double(1e-100))
        return n.when(is_tiny, n.double(0), n.mul(value, value))


class Spark(Dialect):
    """Spark replaces `${...}` in a query's text before it parses it, even within quotes."""

    name, title, float_types = "spark", "Spark", ("float", "double")

    def identifier(self, name: str) -> exp.Identifier:
        if "${" in name:
            raise EvalError(f"Spark SQL reads the name {name!r} as a variable. Rename it.")
        return n.quoted(name)

    def text(self, value: str) -> Node:
        pieces = [exp.Literal.string(piece) for piece in re.split(r"(?<=\$)(?=\{)", value)]
        return pieces[0] if len(pieces) == 1 else n.call("concat", *pieces)

    def passes(self, problem: Node) -> Node:
        return n.when(n.is_null(problem), n.TRUE, n.call("raise_error", problem))

    def floor(self, value: Node) -> Node:
        # Spark's floor is a BIGINT. Floats too large for one are whole already.
        fits = n.lt(n.call("abs", value), n.double(2.0**53))
        return n.when(fits, n.as_double(n.call("floor", value)), value)

    def fan_out(self, source: str, shared: Columns, rows: Sequence[Columns]) -> exp.Select:
        values = [row[name] for row in rows for name in rows[0]]
        stack = n.call("stack", n.integer(len(rows)), *values)
        query = n.select(shared, source)
        names = list(map(exp.to_identifier, rows[0]))
        query.append("expressions", exp.Aliases(this=stack, expressions=names))
        return query


DIALECTS = {dialect.name: dialect for dialect in (DuckDB(), Postgres(), Spark())}
