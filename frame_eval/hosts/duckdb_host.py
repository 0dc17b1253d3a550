"""DuckDB relations."""

import uuid
from typing import Any

import polars as pl

from frame_eval.engines.sql import write
from frame_eval.engines.sql.source import SqlSource
from frame_eval.errors import EvalError
from frame_eval.queries.query import Query

_ROWS = "frame_eval_rows"
_DTYPES: dict[str, Any] = {
    "boolean": pl.Boolean,
    "tinyint": pl.Int8,
    "smallint": pl.Int16,
    "integer": pl.Int32,
    "bigint": pl.Int64,
    "hugeint": pl.Int128,
    "utinyint": pl.UInt8,
    "usmallint": pl.UInt16,
    "uinteger": pl.UInt32,
    "ubigint": pl.UInt64,
    "uhugeint": pl.UInt128,
    "float": pl.Float32,
    "double": pl.Float64,
    "varchar": pl.String,
    "uuid": pl.String,
    "date": pl.Date,
    "timestamp": pl.Datetime,
    "null": pl.Null,
}


class DuckDBRelation(SqlSource):
    def __init__(self, relation: Any) -> None:
        self._relation = relation
        super().__init__(list(zip(relation.columns, map(_dtype, relation.types), strict=True)))

    def run(self, query: Query) -> Any:
        used = []
        for column, (name, *fields) in self.paths.items():
            position = self.position(name)
            value, kind = f"#{position + 1}", self._relation.types[position]
            for field in fields:
                value = f'({value})."' + field.replace('"', '""') + '"'
                kind = dict(kind.children)[field]
            if kind.id == "varchar":  # compared byte by byte, whatever the collation in force
                value += " COLLATE C"
            used.append(f"{value} AS {column.id}")
        # Without the star, a position in a join would count the columns that USING merged.
        rows = self._relation.project("*").project(", ".join(used))
        ids = {column: [column.id] for column in self.paths}
        return _query(rows, write(query, "duckdb", [_ROWS], ids))

    def collect(self, result: Any) -> pl.DataFrame:
        # Unlike `result.pl()`, Arrow's C stream needs no pyarrow.
        frame = pl.Series(result).struct.unnest()
        enums = {name: t for name, t in _schema(result).items() if isinstance(t, pl.Enum)}
        return frame.with_columns(frame[name].cast(dtype) for name, dtype in enums.items())


def _query(frame_eval_rows: Any, text: str) -> Any:
    """A lazy relation for SQL that reads `_ROWS`, with no view left in the user's database."""
    import duckdb  # whoever holds a relation has it

    if int(duckdb.__version__.partition(".")[0]) >= 2:
        return frame_eval_rows.query(_ROWS, text)
    # Before version 2, `query` makes a view, and nothing else reaches the relation's connection.
    # So the view goes unused and is dropped: DuckDB finds `_ROWS` among this function's variables.
    view = f"frame_eval_{uuid.uuid4().hex}"
    try:
        frame_eval_rows.query(view, "SELECT 1")
    except duckdb.InvalidInputException as error:
        if "read-only" not in str(error):
            raise
        raise EvalError(
            f"DuckDB {duckdb.__version__} cannot query a relation of a read-only database. Upgrade"
            " it, or run the text of fe.to_sql, or open duckdb.connect() and ATTACH the file"
            " (READ_ONLY)."
        ) from error
    try:
        return frame_eval_rows.query(view, text)
    finally:
        frame_eval_rows.query(view, f"DROP VIEW {view}")


def _schema(relation: Any) -> dict[str, pl.DataType]:
    return dict(zip(relation.columns, map(_dtype, relation.types), strict=True))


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
