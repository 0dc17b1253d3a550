"""The differences between SQL engines that sqlglot does not handle."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sqlglot import exp

from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql.lines import in_lines
from frame_eval.engines.sql.nodes import Columns, Node
from frame_eval.errors import EvalError

# All three engines sort NaN above every number, and hold it equal to itself.
NAN = n.as_double(exp.Literal.string("NaN"))
_ITEM = "list_item"
_REGTYPE = exp.DataType(this=exp.DataType.Type.USERDEFINED, kind="REGTYPE")


class Dialect:
    name: str
    title: str
    # The engine's names for Float32 and Float64.
    float_types: tuple[str, str]
    # Whether a group's sweep is split into score ranges that can run in parallel.
    splits_sweep = True
    # Whether the engine must be told to read the input once. A sample would differ at each read.
    materializes_input = False
    # Whether the checks filter the input. Spark would plan them again under each read of it.
    guards_input = True
    # The collation that compares text byte by byte, where a setting or a column may have another.
    exact_collation: str | None = None
    error_function = "error"

    def write(self, statement: exp.Select) -> str:
        """The text of a whole statement. What it casts to text is compared byte by byte."""
        statement = statement.copy()
        if self.exact_collation is not None:
            for cast in list(statement.find_all(exp.Cast)):
                if cast.to.is_type("text"):
                    collated = cast.replace(exp.Collate(expression=exp.var(self.exact_collation)))
                    collated.set("this", cast)
        return in_lines(statement, self.name)

    def require_distinct(self, names: Iterable[str]) -> None:
        """Refuses two names of columns that the engine would take for one."""
        first: dict[str, str] = {}
        for name in names:
            if (other := first.setdefault(name.lower(), name)) != name:
                raise EvalError(
                    f"{self.title} ignores case in names, so it cannot tell the columns {other!r}"
                    f" and {name!r} apart. Rename yours."
                )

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
        return n.when(n.is_null(problem), n.TRUE, n.call(self.error_function, problem))

    def guard(self, problem: Node, cte: str) -> Node:
        """A WHERE condition that applies `passes` to a column of a one-row CTE."""
        return n.scalar(self.passes(problem), cte)

    def is_true(self, condition: Node) -> Node:
        """The condition, with false for null."""
        return n.call("coalesce", condition, n.FALSE)

    def one_if(self, condition: Node) -> Node:
        return n.as_double(n.when(condition, n.integer(1), n.integer(0)))

    def count_if(self, condition: Node) -> Node:
        """Count the true rows. If the condition is always null, this may be null instead of 0."""
        return n.call("count_if", condition)

    def is_nan(self, value: Node) -> Node:
        """Whether the value is NaN. The result is never null."""
        return n.call("isnan", value)

    def has_type(self, value: Node, names: Iterable[str]) -> Node:
        return n.is_in(n.call("typeof", value), map(self.text, names))

    def as_number(self, value: Node) -> Node:
        """A value of any type as a number. Text that is no number fails the query."""
        return n.as_double(value)

    def number_or_null(self, value: Node) -> Node:
        """A value of any type as a number, or null if it is not one."""
        return n.try_cast(value, "double")

    def time_as_text(self, value: Node) -> Node:
        """A timestamp as text, which differs for different instants."""
        return n.as_text(value)

    def floor(self, value: Node) -> Node:
        return n.call("floor", value)

    def square(self, value: Node) -> Node:
        return n.mul(value, value)

    def opaque(self, value: Node) -> Node:
        """The same value, in a form that the optimiser does not copy to where it is used."""
        return value

    def fold(self, steps: int, start: Node, step: Callable[[Node, Node], Node]) -> Node:
        """Starting from `start`, apply `total = step(total, k)` for each k from 1 to `steps`."""
        counter = n.cast(n.call("generate_series", n.integer(1), n.integer(steps)), "double[]")
        names = [exp.to_identifier("so_far"), exp.to_identifier("step_number")]
        body = step(*(name.copy() for name in names))
        function = exp.Lambda(this=body, expressions=names, colon=True)
        return n.call("list_reduce", counter, function, start)

    def fingerprint(self, values: Sequence[Node]) -> Node:
        """A 64-bit hash of the values."""
        return n.call("hash", *values)

    def list_length(self, items: Node) -> Node:
        return n.call("len", items)

    def list_item(self, items: Node, place: Node) -> Node:
        """Null past the end."""
        return n.call("list_extract", items, place)

    def list_map(self, items: Node, value: Node) -> Node:
        """A list of `value`, an expression of `item_field`, for each item."""
        each = exp.Comprehension(this=value, expression=exp.to_identifier(_ITEM), iterator=items)
        return exp.Array(expressions=[each])

    def fan_out(self, source: str, shared: Columns, rows: Sequence[Columns]) -> exp.Select:
        """Repeat each source row once for each of `rows`, in one pass."""
        arrays = {name: exp.Array(expressions=[row[name] for row in rows]) for name in rows[0]}
        return n.select({**shared, **{k: n.call("unnest", a) for k, a in arrays.items()}}, source)


class DuckDB(Dialect):
    name, title, float_types = "duckdb", "DuckDB", ("FLOAT", "DOUBLE")
    materializes_input = True
    exact_collation = "C"

    def is_true(self, condition: Node) -> Node:
        # COALESCE and CASE branch on each row, which is slow where the outcome is unpredictable.
        return exp.Is(this=exp.Paren(this=condition), expression=n.TRUE)

    def one_if(self, condition: Node) -> Node:
        return n.as_double(self.is_true(condition))

    def is_nan(self, value: Node) -> Node:
        # Parquet's statistics skip NaN, and DuckDB would conclude from them that there is none.
        # They do not carry through nextafter(x, x), which is x.
        return n.call("isnan", n.or_zero(n.call("nextafter", value, value)))


class Postgres(Dialect):
    name, title, float_types = "postgres", "PostgreSQL", ("real", "double precision")
    # It can join on keys that may be null only by comparing every pair of rows.
    splits_sweep = False
    MAX_COLUMNS, MAX_NAME_BYTES = 1664, 63

    def write(self, statement: exp.Select) -> str:
        widths: dict[str, int] = {}
        for cte in statement.ctes:
            widths[cte.alias] = _width(cte.this, widths)
        if (widest := max(_width(statement, widths), *widths.values())) > self.MAX_COLUMNS:
            raise EvalError(
                f"This query needs {widest:,} columns in one step, past PostgreSQL's limit of"
                f" {self.MAX_COLUMNS:,}. Ask for fewer classes, models or metrics at a time."
            )
        return super().write(statement)

    def require_distinct(self, names: Iterable[str]) -> None:
        """Quoted names are case-sensitive in PostgreSQL."""

    def identifier(self, name: str) -> exp.Identifier:
        if len(name.encode()) > self.MAX_NAME_BYTES:
            raise EvalError(
                f"PostgreSQL would cut the name {name!r} to {self.MAX_NAME_BYTES} bytes. Spell a"
                " column as the database stores it, and give a metric a shorter name in a mapping."
            )
        return n.quoted(name)

    def passes(self, problem: Node) -> Node:
        # Plain SQL cannot raise, but a failed cast quotes its input.
        return n.is_null(n.cast(problem, "boolean"))

    def count_if(self, condition: Node) -> Node:
        return n.count(condition)

    def is_nan(self, value: Node) -> Node:
        return n.is_not_distinct(value, self.text("NaN"))

    def has_type(self, value: Node, names: Iterable[str]) -> Node:
        # As text, the type's name would be looked up again for each row.
        types = (exp.Cast(this=self.text(name), to=_REGTYPE) for name in names)
        # Beside an untyped null, a domain becomes its base type.
        return n.is_in(n.call("pg_typeof", n.call("coalesce", value, exp.Null())), types)

    def number_or_null(self, value: Node) -> Node:
        text = n.as_text(value)
        numeral = self.text("^(-?[0-9]+([.][0-9]+)?(e[-+][0-9]+)?|NaN)$")
        parsed = n.when(exp.RegexpLike(this=text, expression=numeral), n.as_double(text))
        # The usual labels never reach the pattern, which is slow.
        usual = {"0": 0, "1": 1, "false": 0, "true": 1}
        ifs = [exp.If(this=self.text(label), true=n.integer(k)) for label, k in usual.items()]
        return exp.Case(this=text, ifs=ifs, default=parsed)

    def square(self, value: Node) -> Node:
        # Underflow is an error here, and a probability of 1e-200 is not.
        is_tiny = n.lt(n.call("abs", value), n.double(1e-100))
        return n.when(is_tiny, n.double(0), n.mul(value, value))


class Spark(Dialect):
    """Spark replaces `${...}` in a query's text before it parses it, even within quotes."""

    name, title, float_types = "spark", "Spark", ("float", "double")
    exact_collation, error_function = "UTF8_BINARY", "raise_error"
    guards_input = False

    def identifier(self, name: str) -> exp.Identifier:
        if "${" in name:
            raise EvalError(f"Spark SQL reads the name {name!r} as a variable. Rename it.")
        return n.quoted(name)

    def text(self, value: str) -> Node:
        pieces = [exp.Literal.string(piece) for piece in re.split(r"(?<=\$)(?=\{)", value)]
        return pieces[0] if len(pieces) == 1 else n.call("concat", *pieces)

    def opaque(self, value: Node) -> Node:
        # Always true, but Spark treats it as nondeterministic and so never inlines it.
        return n.when(n.le(n.integer(0), n.call("spark_partition_id")), value)

    def fingerprint(self, values: Sequence[Node]) -> Node:
        return n.call("xxhash64", *values)

    def list_length(self, items: Node) -> Node:
        return n.call("array_size", items)

    def list_item(self, items: Node, place: Node) -> Node:
        return n.call("try_element_at", items, n.cast(place, "int"))

    def list_map(self, items: Node, value: Node) -> Node:
        each = exp.Lambda(this=value, expressions=[exp.to_identifier(_ITEM)])
        return n.call("transform", items, each)

    def guard(self, problem: Node, cte: str) -> Node:
        # What a subquery raises comes wrapped in a Java stack, which Spark Connect cuts short.
        return self.passes(n.scalar(problem, cte))

    def as_number(self, value: Node) -> Node:
        # With ANSI mode off, a plain cast would turn such text into null.
        number = self.number_or_null(value)
        words = self.text("A column holds text, such as '"), self.text("', not numbers.")
        refusal = n.call("raise_error", n.call("concat", words[0], n.as_text(value), words[1]))
        return n.when(n.all_of(n.is_null(number), n.is_not_null(value)), refusal, number)

    def time_as_text(self, value: Node) -> Node:
        # Spark writes no UTC offset, so a time that the clock shows twice gets one here.
        text, zero = n.as_text(value), n.integer(0)
        shifts = (n.call("make_dt_interval", zero, zero, n.integer(k)) for k in (-60, -30, 30, 60))
        repeats = n.is_in(text, (n.as_text(n.add(value, shift)) for shift in shifts))
        return n.when(repeats, n.concat(text, n.call("date_format", value, self.text("xxx"))), text)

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


def item_field(name: str) -> Node:
    return exp.Dot(this=exp.to_identifier(_ITEM), expression=exp.to_identifier(name))


def _width(query: Node, widths: dict[str, int]) -> int:
    """How many columns a CTE has, given those of the CTEs before it."""
    if isinstance(query, exp.Union):
        return _width(query.this, widths)
    stars = sum(column.is_star for column in query.expressions)
    inherited = widths.get(query.args["from_"].name, 0) if stars else 0
    return len(query.expressions) - stars + inherited


DIALECTS = {dialect.name: dialect for dialect in (DuckDB(), Postgres(), Spark())}
