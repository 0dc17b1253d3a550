"""PySpark DataFrames."""

import sys
import uuid
from collections.abc import Iterator, Sequence
from functools import cache, partial
from types import FunctionType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from frame_eval.engines.sql.source import SqlSource
from frame_eval.errors import EvalError
from frame_eval.formula.steps import Block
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
# It stands for the input in the stages' text, where no name of the user's can equal it.
_TABLE = f"frame_eval_{uuid.uuid4().hex}"


class _Program(NamedTuple):
    query: Query
    stages: Sequence[Any]
    has_stand_ins: bool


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

    def compile(self, query: Query) -> _Program:
        # Renaming the result makes Spark analyse its plan again, so only a name that Spark would
        # read as a variable is put in afterwards.
        stand_ins = _numbered(len(query.schema)) if any("${" in k for k in query.schema) else None
        ctes, last = self.statement(query, "spark", [_TABLE], stand_ins)
        from frame_eval.engines.sql.stages import split  # it needs sqlglot, which is checked by now

        return _Program(query, list(split(ctes, last, f"{_TABLE}_stage")), stand_ins is not None)

    def run(self, program: _Program) -> Any:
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
        # PySpark drops its view of the frame after use, which uncaches any equal plan. An extra
        # column keeps the user's cache safe.
        frames = {_TABLE: numbered.select(used).selectExpr("*", "0 AS unlike_any_cached_plan")}
        for stage in program.stages:
            # PySpark fills the frames in with str.format, which would read any other brace too.
            template = stage.text.replace("{", "{{").replace("}", "}}")
            for name in frames:
                template = template.replace(f"`{name}`", f"{{{name}}}")
            result = self._frame.sparkSession.sql(template, **frames)
            if stage.block is not None:
                result = _with_columns(result, stage.columns, stage.block)
            frames[stage.table] = result
        return result.toDF(*program.query.schema) if program.has_stand_ins else result

    def collect(self, result: Any) -> pl.DataFrame:
        schema = {name: None if t == pl.Object else t for name, t in _schema(result.schema).items()}
        return pl.DataFrame(list(map(tuple, result.collect())), schema, orient="row")


def _with_columns(frame: Any, names: Sequence[str], block: Block) -> Any:
    """The frame with the block's outputs as further columns, computed lazily on the executors."""
    from pyspark.sql.types import DoubleType, StructField, StructType

    # Executors may lack this package, so nothing that they unpickle may refer to it by name.
    steps = [(by_value(step.function), *step[1:]) for step in block.steps]
    run = partial(by_value(Block.run), SimpleNamespace(**{**block._asdict(), "steps": steps}))
    inputs = {key for step in block.steps for key in step.inputs if isinstance(key, str)}

    def extend(batches: Iterator[Any]) -> Iterator[Any]:
        import pyarrow as pa  # type: ignore[import-untyped]

        for batch in batches:
            outputs = run({name: batch[name].to_numpy(zero_copy_only=False) for name in inputs})
            for name, output in zip(names, outputs, strict=True):
                values = np.full(len(batch), output, float)
                batch = batch.append_column(name, pa.array(values, mask=np.isnan(values)))
            yield batch

    schema = StructType([*frame.schema, *(StructField(name, DoubleType()) for name in names)])
    return frame.mapInArrow(extend, schema)


def by_value(value: Any) -> Any:
    """A function of this package as a copy that is pickled by value. Anything else is unchanged."""
    if not (isinstance(value, FunctionType) and value.__module__.startswith("frame_eval.")):
        return value
    return FunctionType(
        value.__code__, _globals_by_value(value.__module__), None, value.__defaults__
    )


@cache
def _globals_by_value(module: str) -> dict[str, Any]:
    scope = {**vars(sys.modules[module]), "__name__": "__main__"}
    for name, value in scope.items():
        if isinstance(value, FunctionType) and value.__module__ == module:
            scope[name] = FunctionType(value.__code__, scope, name, value.__defaults__)
    return scope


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
