"""`evaluate` and the `.eval` attributes. The rest of the package is imported at first use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol, TypeVar, overload

import pandas as pd
import polars as pl
from pandas.api.typing import DataFrameGroupBy
from polars.dataframe.group_by import DynamicGroupBy, GroupBy, RollingGroupBy
from polars.lazyframe.group_by import LazyGroupBy

if TYPE_CHECKING:
    from frame_eval.hosts.dispatch import Evaluator
    from frame_eval.hosts.expression import ExpressionEvaluator

POLARS_GROUP_BYS = GroupBy, DynamicGroupBy, RollingGroupBy, LazyGroupBy


# These protocols identify DuckDB and Spark frames to a type checker, with neither installed.
class _DuckDBLike(Protocol):
    def sql_query(self) -> str: ...


class _SparkLike(Protocol):
    def printSchema(self) -> None: ...


class _ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


_EngineFrame = TypeVar("_EngineFrame", bound=_DuckDBLike | _SparkLike)


@overload
def evaluate(
    data: pl.DataFrame | GroupBy | DynamicGroupBy | RollingGroupBy,
) -> Evaluator[pl.DataFrame]: ...
@overload
def evaluate(data: pl.LazyFrame | LazyGroupBy) -> Evaluator[pl.LazyFrame]: ...
@overload
def evaluate(data: pd.DataFrame | DataFrameGroupBy[Any, Any]) -> Evaluator[pd.DataFrame]: ...
@overload
def evaluate(data: pl.Expr) -> ExpressionEvaluator: ...
@overload
def evaluate(data: _EngineFrame) -> Evaluator[_EngineFrame]: ...
@overload
def evaluate(data: _ArrowStream) -> Evaluator[pl.DataFrame]: ...
def evaluate(data: Any) -> Any:
    """What `data.eval` is, in a form that type checkers and editors can follow.

    It also takes a DuckDB relation or a PySpark DataFrame, and computes in that engine. An Arrow
    table, or anything else with the Arrow C stream interface, is read as a Polars DataFrame.

    >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
    >>> fe.evaluate(df).roc_auc("y", "p")["roc_auc"].item()
    0.75
    """
    from frame_eval.hosts.dispatch import evaluator_for

    return evaluator_for(data)


class _PandasEvalAttribute:
    def __init__(self, method: Any) -> None:
        self._method = method

    def __get__(self, frame: pd.DataFrame | None, owner: type | None = None) -> Any:
        if frame is None:
            return self._method
        from frame_eval.hosts.dispatch import PandasEval

        return PandasEval(self._method, frame)


def _pandas_group_by_eval(grouped: Any) -> Any:
    from frame_eval.hosts.dispatch import eval_column

    return eval_column(grouped) if "eval" in grouped.obj.columns else evaluate(grouped)


def register() -> None:
    # Polars' own registration caches the namespace on the frame: a cycle that delays freeing it.
    polars_types: list[Any] = [pl.DataFrame, pl.LazyFrame, pl.Expr, *POLARS_GROUP_BYS]
    for kind in polars_types:
        kind.eval = property(evaluate)
    pd.DataFrame.eval = _PandasEvalAttribute(pd.DataFrame.eval)  # type: ignore[method-assign, assignment]
    DataFrameGroupBy.eval = property(_pandas_group_by_eval)  # type: ignore[attr-defined]
