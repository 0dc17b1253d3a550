"""The `.eval` namespace, and the choice of a host for each type of frame."""

import functools
import sys
from typing import Any

import pandas as pd
import polars as pl
from pandas.api.typing import DataFrameGroupBy

from frame_eval.errors import EvalError
from frame_eval.hosts.duckdb_host import DuckDBRelation
from frame_eval.hosts.expression import ExpressionEvaluator
from frame_eval.hosts.methods.base import Frame
from frame_eval.hosts.methods.calibration import Calibration
from frame_eval.hosts.methods.curves import Curves
from frame_eval.hosts.methods.decisions import Decisions
from frame_eval.hosts.methods.groups import AcrossGroups
from frame_eval.hosts.methods.metrics import MetricTables
from frame_eval.hosts.methods.summaries import Summaries
from frame_eval.hosts.pandas_host import PandasFrame, PandasGroupBy
from frame_eval.hosts.polars_host import PolarsFrame, PolarsGroupBy
from frame_eval.hosts.presentation import Presentation
from frame_eval.hosts.register import POLARS_GROUP_BYS
from frame_eval.hosts.spark_host import SparkFrame


class Evaluator(
    MetricTables[Frame],
    Curves[Frame],
    Calibration[Frame],
    Decisions[Frame],
    AcrossGroups[Frame],
    Summaries[Frame],
    Presentation,
):
    """Evaluate the predictions in a frame. Every method returns a frame of the same kind.

    `label` is the true label's column. `score` is a column where higher means more positive, a list
    of them for several models, or a mapping from class to column.
    """


_HOSTS: dict[Any, Any] = {
    (pl.DataFrame, pl.LazyFrame): PolarsFrame,
    POLARS_GROUP_BYS: PolarsGroupBy,
    pd.DataFrame: PandasFrame,
    DataFrameGroupBy: PandasGroupBy,
}
# Looked up in sys.modules, so that these optional libraries are never imported here.
_ENGINE_HOSTS: dict[tuple[str, str], Any] = {
    ("duckdb", "DuckDBPyRelation"): DuckDBRelation,
    ("pyspark.sql", "DataFrame"): SparkFrame,
}


def evaluator_for(data: Any) -> Any:
    if isinstance(data, pl.Expr):
        return ExpressionEvaluator(data)
    for kind, host in _HOSTS.items():
        if isinstance(data, kind):
            return Evaluator(functools.partial(host, data))
    for (module, name), host in _ENGINE_HOSTS.items():
        if isinstance(data, getattr(sys.modules.get(module), name, ())):
            return Evaluator(functools.partial(host, data))
    if hasattr(data, "__arrow_c_stream__") and not isinstance(data, pd.Series | pl.Series):
        return evaluator_for(pl.DataFrame(data))  # now, since some streams can be read only once
    library = type(data).__module__.partition(".")[0]
    way_out = " Convert it with df.modin.to_pandas()." if library == "modin" else ""
    raise EvalError(
        "fe.evaluate takes a pandas or Polars frame or group-by, a DuckDB relation, a PySpark"
        f" DataFrame or an Arrow table, not {type(data).__name__} (from {library}).{way_out}"
    )


def eval_column(grouped: Any) -> Any:
    """The group-by's column named "eval", with the `.eval` methods attached."""
    column, evaluator = grouped["eval"], evaluator_for(grouped)
    for name in set(dir(evaluator)) - set(dir(column)):
        if not name.startswith("_"):
            setattr(column, name, getattr(evaluator, name))
    return column


class PandasEval(functools.partial, Evaluator[pd.DataFrame]):  # type: ignore[type-arg]
    """pandas' own `df.eval(...)`, with the `.eval` methods attached.

    pandas finds `@names` by stack depth. A partial adds no stack frame, but `__call__` would.
    """

    def __init__(self, method: Any, frame: pd.DataFrame) -> None:
        Evaluator.__init__(self, functools.partial(PandasFrame, frame))
        for name in ("__doc__", "__name__", "__qualname__", "__module__"):
            setattr(self, name, getattr(method, name))
        self.__self__, self.__func__ = frame, method

    def __reduce__(self) -> tuple[Any, ...]:
        """Copied and pickled as the bound method that it stands for."""
        return getattr, (self.args[0], "eval")
