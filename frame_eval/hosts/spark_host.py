"""PySpark DataFrames."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl

from frame_eval.engines.sql.source import SqlSource
from frame_eval.errors import EvalError
from frame_eval.queries.query import Query
from frame_eval.request.source import Column
from frame_eval.threads import claim_threads

_DTYPES: dict[str, Any] = {
    "boolean": pl.Boolean,
    "byte": pl.Int8,
    "short": pl.Int16,
    "integer": pl.Int32,
    "long": pl.Int64,
    "float": pl.Float32,
    "double": pl.Float64,
    "string": pl.String,
    "date": pl.Date,
    "timestamp": pl.Datetime,
    "timestamp_ntz": pl.Datetime,
    "void": pl.Null,
}


class SparkFrame(SqlSource):
    """Columns are selected by position, since Spark interprets some characters in a name."""

    def __init__(self, frame: Any) -> None:
        claim_threads()  # classes are parsed, and plots prepared, with Polars
        self._frame = frame
        super().__init__([(field.name, _dtype(field.dataType)) for field in frame.schema])

    def columns(self, reference: Any) -> list[Column]:
        columns = super().columns(reference)
        if self._frame.schema[reference].dataType.simpleString() == "vector":
            raise EvalError(
                f"{reference!r} is a Spark ML vector. Select the positive class's score, or a"
                f" column for each class: pyspark.ml.functions.vector_to_array({reference!r})[1]."
            )
        return columns

    def run(self, query: Query) -> Any:
        from pyspark.sql.functions import collate  # an optional dependency

        numbered = self._frame.toDF(*_numbered(len(self._frame.columns)))
        used = []
        for column, (name, *fields) in self.paths.items():
            values = numbered[numbered.columns[self.position(name)]]
            for field in fields:
                values = values.getField(field)
            if column.dtype == pl.String:  # compared byte by byte, whatever its collation
                values = collate(values, "UTF8_BINARY")
            used.append(values.alias(column.id))
        table = f"frame_eval_{uuid.uuid4().hex}"
        # Renaming the result makes Spark analyse its plan again, so only a name that Spark would
        # read as a variable is put in afterwards.
        stand_ins = _numbered(len(query.schema)) if any("${" in k for k in query.schema) else None
        text = self.write(query, "spark", [table], stand_ins)
        # PySpark fills the frame in with str.format, which would read any other brace too.
        template = text.replace("{", "{{").replace("}", "}}").replace(f"`{table}`", "{rows}")
        # PySpark then drops its view of the frame, which uncaches any equal plan. An extra column
        # keeps the user's cache safe.
        rows = numbered.select(used).selectExpr("*", "0 AS unlike_any_cached_plan")
        session = self._frame.sparkSession
        with _deep_plans(session):
            result = session.sql(template, rows=rows)
        return result if stand_ins is None else result.toDF(*query.schema)

    def collect(self, result: Any) -> pl.DataFrame:
        schema = {name: None if t == pl.Object else t for name, t in _schema(result.schema).items()}
        return pl.DataFrame(list(map(tuple, result.collect())), schema, orient="row")


@contextmanager
def _deep_plans(session: Any) -> Iterator[None]:
    """Spark resolves a step in about two passes, and stops at 100. Intervals take more."""
    setting = "spark.sql.analyzer.maxIterations"
    before = session.conf.get(setting)
    session.conf.set(setting, max(int(before), 1000))
    try:
        yield
    finally:
        session.conf.set(setting, before)


def _numbered(columns: int) -> list[str]:
    return [f"column_{k}" for k in range(columns)]


def _schema(fields: Any) -> dict[str, pl.DataType]:
    return {field.name: _dtype(field.dataType) for field in fields}


def _dtype(kind: Any) -> pl.DataType:
    match kind.typeName():
        case "decimal":
            return pl.Decimal(kind.precision, kind.scale)
        case "array":
            return pl.List(_dtype(kind.elementType))
        case "struct":
            return pl.Struct(_schema(kind))
    # Any other type can still be a key.
    dtype: pl.DataType = _DTYPES.get(kind.typeName(), pl.Object)()
    return dtype
