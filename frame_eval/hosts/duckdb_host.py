"""DuckDB relations."""

import uuid
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from frame_eval.engines.sql.source import SQL_TYPES, SqlSource
from frame_eval.errors import EvalError
from frame_eval.queries.query import Query
from frame_eval.threads import claim_threads

_DTYPES = SQL_TYPES | {
    "uhugeint": pl.UInt128,
    "uuid": pl.String,
    "timestamp": pl.Datetime,
    "null": pl.Null,
}
# It stands for the input in a compiled statement. Each run gives the input a name of its own.
_TABLE = f"frame_eval_{uuid.uuid4().hex}"


class _Program(NamedTuple):
    query: Query
    text: str


class DuckDBRelation(SqlSource):
    def __init__(self, relation: Any) -> None:
        claim_threads()  # classes are parsed, and plots prepared, with Polars
        self._relation = relation
        super().__init__(_schema(relation))

    def compile(self, query: Query) -> _Program:
        return _Program(query, self.write(query, "duckdb", [_TABLE]))

    def run(self, program: _Program) -> Any:
        used = []
        for column, (name, *fields) in self.paths.items():
            position = self.position(name)
            value, kind = f"#{position + 1}", self._relation.types[position]
            for field in fields:
                value = f"({value}).{_quoted(field)}"
                kind = dict(kind.children)[field]
            # Text is compared byte by byte, whatever the collation in force.
            if "COLLATE" in (example := _exact_example(kind)):
                value = f"cast_to_type({value}, {example})"
            if kind.id == "varchar":
                value += " COLLATE C"
            used.append(f"{value} AS {column.id}")
        # Without the star, a position in a join would count the columns that USING merged.
        rows = self._relation.project("*").project(", ".join(used))
        table = f"frame_eval_{uuid.uuid4().hex}"  # a table of the same name would be read instead
        return _query(rows, table, program.text.replace(_TABLE, table))

    def collect(self, result: Any) -> pl.DataFrame:
        # Unlike `result.pl()`, Arrow's C stream needs no pyarrow.
        frame = pl.Series(result).struct.unnest()
        enums = {name: t for name, t in _schema(result) if isinstance(t, pl.Enum)}
        return frame.with_columns(frame[name].cast(dtype) for name, dtype in enums.items())


def _query(rows: Any, table: str, text: str) -> Any:
    """A lazy relation for SQL that reads `rows` as `table`, with no view left in the database."""
    import duckdb  # optional, but installed wherever a relation exists

    if int(duckdb.__version__.partition(".")[0]) >= 2:
        return rows.query(table, text)
    # Before version 2, `query` makes a view, and nothing else reaches the relation's connection.
    # So the view goes unused and is dropped: DuckDB finds `table` among the caller's variables.
    view = f"{table}_view"
    may_find_variables = (
        "SELECT current_setting('enable_external_access')"
        " AND current_setting('python_enable_replacements')"
    )
    try:
        finds_variables = rows.query(view, may_find_variables).fetchall()[0][0]
    except duckdb.InvalidInputException as error:
        if "read-only" not in str(error):
            raise
        raise EvalError(
            f"DuckDB {duckdb.__version__} cannot query a relation of a read-only database. Upgrade"
            " it, or run the text of fe.to_sql, or open duckdb.connect() and ATTACH the file"
            " (READ_ONLY)."
        ) from error
    try:
        if finds_variables:
            return eval("query()", {"query": partial(rows.query, view, text), table: rows})
        try:
            return rows.query(view, f"WITH {table} AS ({rows.sql_query()}) FROM ({text})")
        except duckdb.Error as error:
            raise EvalError(
                f"DuckDB {duckdb.__version__} cannot query this relation with replacement scans"
                " off. Upgrade it, or store the rows in a table or view and pass that."
            ) from error
    finally:
        rows.query(view, f"DROP VIEW {view}")


def _exact_example(kind: Any) -> str:
    """SQL for a value of this type, with the binary collation on any text within it."""
    if kind.id == "varchar":  # JSON too
        return "'' COLLATE C"
    if kind.id not in ("list", "array", "map", "struct", "tuple"):
        return f"NULL::{kind}"
    children = kind.children
    if kind.id == "array":
        (_, child), (_, size) = children
        return f"array_value({', '.join([_exact_example(child)] * size)})"
    parts = [_exact_example(child) for _, child in children]
    if kind.id == "list":
        return f"[{parts[0]}]"
    if kind.id == "map":
        return f"map([{parts[0]}], [{parts[1]}])"
    if not children[0][0]:
        return f"row({', '.join(parts)})"
    fields = (f"{_quoted(name)} := {part}" for (name, _), part in zip(children, parts, strict=True))
    return f"struct_pack({', '.join(fields)})"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _schema(relation: Any) -> list[tuple[str, pl.DataType]]:
    return list(zip(relation.columns, map(_dtype, relation.types), strict=True))


def _dtype(kind: Any) -> pl.DataType:
    match kind.id:
        case "decimal":
            return pl.Decimal(**dict(kind.children))
        case "enum":
            return pl.Enum(dict(kind.children)["values"])
        case "list" | "array":
            return pl.List(_dtype(dict(kind.children)["child"]))
        case "struct":
            return pl.Struct({name: _dtype(field) for name, field in kind.children})
    # Any other type can still be a key.
    dtype: pl.DataType = _DTYPES.get(kind.id, pl.Object)()
    return dtype
