"""DuckDB relations."""

import uuid
from typing import Any

import polars as pl

from frame_eval.engines.sql import write
from frame_eval.engines.sql.source import SqlSource
from frame_eval.queries.query import Query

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
        super().__init__(_schema(relation))

    def run(self, query: Query) -> Any:
        # Before version 2 the name becomes a view, which a later call must not replace.
        name = f"frame_eval_{uuid.uuid4().hex}"
        return self._relation.query(name, write(query, "duckdb", [name], self.paths))

    def collect(self, result: Any) -> pl.DataFrame:
        # Unlike `result.pl()`, Arrow's C stream needs no pyarrow.
        frame = pl.Series(result).struct.unnest()
        enums = {name: t for name, t in _schema(result).items() if isinstance(t, pl.Enum)}
        return frame.with_columns(frame[name].cast(dtype) for name, dtype in enums.items())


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
