"""What the engines cannot do, each refused by name."""

from typing import NoReturn

from frame_eval.engines.sql.dialects import Dialect
from frame_eval.errors import EvalError
from frame_eval.formula.classes import View
from frame_eval.formula.columns import ISOTONIC_BLOCK
from frame_eval.formula.term import walk
from frame_eval.queries.calibration import Calibration
from frame_eval.queries.measures import Measures
from frame_eval.queries.query import Query
from frame_eval.queries.summary import Summary
from frame_eval.request.threshold import Lookup

_COLLECT = "Collect the columns that it needs, or a sample, into Polars or pandas."


def refuse(what: str, dialect: Dialect, way_out: str = _COLLECT) -> NoReturn:
    raise EvalError(f"{what} does not run on {dialect.title}. {way_out}")


def require_supported(query: Query, dialect: Dialect) -> None:
    request, layout = query.request, query.request.layout
    if request.cluster is not None:
        refuse("cluster=, which is for resampling,", dialect)
    if isinstance(request.threshold, Lookup):
        way_out = "Join the thresholds to the rows, and pass that column as threshold=."
        refuse("A mapping or table as threshold=", dialect, way_out)
    for column in (*layout.labels, *(c for model in layout.models for c in model.columns)):
        if column.is_packed:
            way_out = "Select a column for each class, and pass a mapping from class to column."
            refuse(f"A list column, such as {column.name!r},", dialect, way_out)
    if isinstance(query, Calibration) and query.binning.strategy == "isotonic":
        refuse('strategy="isotonic"', dialect, 'Use "uniform" or "quantile".')
    if isinstance(query, Summary):
        _require_metrics(query.measures, dialect)


def _require_metrics(measures: Measures, dialect: Dialect) -> None:
    for name, metric in measures.metrics.items():
        for term in walk([measures.terms[name]]):
            if term is ISOTONIC_BLOCK:
                refuse(f"{metric.name}, which needs isotonic regression,", dialect)
            if term.value is View.BALANCED:
                refuse(metric.name, dialect)
