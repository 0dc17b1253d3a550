"""A database table as a source of columns for a request."""

import importlib.util
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from frame_eval.errors import EvalError, unknown
from frame_eval.queries.query import Query
from frame_eval.request.source import Column

if TYPE_CHECKING:
    from sqlglot import exp

    from frame_eval.engines.sql.table import CteBuilder

# DuckDB's names for the types that values can be cast to. sqlglot respells them for each dialect.
SQL_TYPES: dict[str, Any] = {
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
    "float": pl.Float32,
    "double": pl.Float64,
    "varchar": pl.String,
    "date": pl.Date,
}


def require_sqlglot() -> None:
    if importlib.util.find_spec("sqlglot") is None:
        raise ModuleNotFoundError(
            'DuckDB, Spark and to_sql need sqlglot. Install it: pip install "frame_eval[sql]"'
        )


class SqlSource:
    is_local = streams = False

    def __init__(self, schema: Sequence[tuple[str, pl.DataType]] | None) -> None:
        """Without a schema, any name is accepted and gets the dtype Null, which means unknown."""
        self.names = [name for name, _ in schema or ()]
        self._schema = None if schema is None else dict(schema)
        self._by_path: dict[tuple[str, ...], Column] = {}

    @property
    def paths(self) -> dict[Column, tuple[str, ...]]:
        """Each column in use: its name in the table, and then any struct fields."""
        return {column: path for path, column in self._by_path.items()}

    def position(self, name: str) -> int:
        """The column's position. By name, an engine ignores case and might find another column."""
        return self.names.index(name)

    def columns(self, reference: Any) -> list[Column]:
        if not isinstance(reference, str):
            raise EvalError(
                f"On DuckDB, Spark and SQL a column is given by name, not as a"
                f" {type(reference).__name__}. Add it to the table first."
            )
        if self._schema is None:
            return [self._column((reference,), pl.Null())]
        if reference not in self._schema:
            raise unknown("column", reference, self._schema)
        if (copies := self.names.count(reference)) > 1:
            raise EvalError(
                f"The frame has {copies} columns named {reference!r}, as a join can leave it."
                " Select the one you mean, or rename the others."
            )
        return [self._column((reference,), self._schema[reference])]

    def write(self, query: Query, dialect: str, table: Sequence[str]) -> str:
        ctes, last = self.statement(query, dialect, table)
        return ctes.write(last)

    def statement(
        self, query: Query, dialect: str, table: Sequence[str], names: Sequence[str] | None = None
    ) -> "tuple[CteBuilder, exp.Select]":
        """With a schema, the host has renamed each column to its id."""
        require_sqlglot()
        # Imported here, so that the base install needs no sqlglot.
        from frame_eval.engines.sql.statement import statement

        paths = self.paths if self._schema is None else {c: (c.id,) for c in self.paths}
        return statement(query, dialect, table, paths, names)

    def keys(self, by: list[Any]) -> list[Column]:
        return self.levels(by)

    def levels(self, across: list[Any]) -> list[Column]:
        return [column for reference in across for column in self.columns(reference)]

    def fields(self, column: Column) -> dict[str, Column]:
        assert isinstance(column.dtype, pl.Struct)
        path = self.paths[column]
        return {f.name: self._column((*path, f.name), f.dtype) for f in column.dtype.fields}

    def is_name(self, reference: Any) -> bool:
        return False

    def may_vary(self, name: str) -> bool:
        return True

    def sample(self, column: Column) -> list[Any]:
        return []

    def _column(self, path: tuple[str, ...], dtype: Any) -> Column:
        if path not in self._by_path:
            name = ".".join(path)
            # The id resembles the name, to keep the SQL readable, and needs no quotes.
            plain = re.sub("[^a-z0-9]+", "_", name.lower())[:30]
            self._by_path[path] = Column(name, f"in{len(self._by_path) + 1}_{plain}", dtype)
        return self._by_path[path]
