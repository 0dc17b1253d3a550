"""`evaluate`, and the `.eval` attributes that stand for it."""

import functools
import sys
from typing import Any, Protocol, TypeVar, overload

import pandas as pd
import polars as pl
from pandas.api.typing import DataFrameGroupBy
from polars.dataframe.group_by import DynamicGroupBy, GroupBy, RollingGroupBy
from polars.lazyframe.group_by import LazyGroupBy

from frame_eval.errors import EvalError
from frame_eval.hosts.duckdb_host import DuckDBRelation
from frame_eval.hosts.evaluator import Evaluator
from frame_eval.hosts.expression import ExpressionEvaluator
from frame_eval.hosts.pandas_host import PandasFrame, PandasGroupBy
from frame_eval.hosts.polars_host import PolarsFrame, PolarsGroupBy
from frame_eval.hosts.spark_host import SparkFrame

_HOSTS: dict[Any, Any] = {
    pl.DataFrame: PolarsFrame,
    pl.LazyFrame: PolarsFrame,
    GroupBy: PolarsGroupBy,
    DynamicGroupBy: PolarsGroupBy,
    RollingGroupBy: PolarsGroupBy,
    LazyGroupBy: PolarsGroupBy,
    pd.DataFrame: PandasFrame,
    DataFrameGroupBy: PandasGroupBy,
}
# By module and class name: whoever holds such a frame has imported its library, so we need not.
_ENGINE_HOSTS: dict[tuple[str, str], Any] = {
    ("duckdb", "DuckDBPyRelation"): DuckDBRelation,
    ("pyspark.sql", "DataFrame"): SparkFrame,
}


# Type checkers know the engines' frames by a method each, and so need neither installed.
class _DuckDBLike(Protocol):
    def sql_query(self) -> str: ...


class _SparkLike(Protocol):
    def printSchema(self) -> None: ...


_EngineFrame = TypeVar("_EngineFrame", bound=_DuckDBLike | _SparkLike)


@overload
def evaluate(
    data: pl.DataFrame | GroupBy | DynamicGroupBy | RollingGroupBy,
) -> Evaluator[pl.DataFrame]: ...
@overload
def evaluate(data: pl.LazyFrame | LazyGroupBy) -> Evaluator[pl.LazyFrame]: ...
@overload
def evaluate(data: "pd.DataFrame | DataFrameGroupBy[Any, Any]") -> Evaluator[pd.DataFrame]: ...
@overload
def evaluate(data: pl.Expr) -> ExpressionEvaluator: ...
@overload
def evaluate(data: _EngineFrame) -> Evaluator[_EngineFrame]: ...
def evaluate(data: Any) -> Any:
    """What `data.eval` is, in a form that type checkers and editors can follow.

    It also takes a DuckDB relation or a PySpark DataFrame, and computes in that engine.

    >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
    >>> fe.evaluate(df).roc_auc("y", "p")["roc_auc"].item()
    0.75
    """
    if isinstance(data, pl.Expr):
        return ExpressionEvaluator(data)
    for kind, host in _HOSTS.items():
        if isinstance(data, kind):
            return Evaluator(functools.partial(host, data))
    for (module, name), host in _ENGINE_HOSTS.items():
        if isinstance(data, getattr(sys.modules.get(module), name, ())):
            return Evaluator(functools.partial(host, data))
    raise EvalError(
        "fe.evaluate takes a pandas or Polars frame or group-by, a DuckDB relation or a PySpark"
        f" DataFrame, not {type(data).__name__}."
    )


class _PandasEval(functools.partial, Evaluator[pd.DataFrame]):  # type: ignore[type-arg]
    """pandas' own `df.eval(...)`, carrying our methods.

    pandas finds `@names` by stack depth, and a partial adds no frame. So: no `__call__` here.
    """

    def __init__(self, method: Any, frame: pd.DataFrame) -> None:
        Evaluator.__init__(self, functools.partial(PandasFrame, frame))
        self.__doc__ = method.__doc__


class _PandasEvalAttribute:
    def __init__(self, method: Any) -> None:
        self._method = method

    def __get__(self, frame: pd.DataFrame | None, owner: type | None = None) -> Any:
        return self._method if frame is None else _PandasEval(self._method, frame)


def register() -> None:
    # Polars' own registration caches the namespace on the frame: a cycle that delays freeing it.
    kinds: list[Any] = [*_HOSTS, pl.Expr]
    for kind in kinds:
        kind.eval = _PandasEvalAttribute(kind.eval) if kind is pd.DataFrame else property(evaluate)
