"""Grouped, lazy classifier metrics. Importing registers `.eval` on pandas and Polars frames."""

from frame_eval import metrics
from frame_eval.errors import EvalError, EvalWarning
from frame_eval.hosts import register as _register
from frame_eval.hosts.arrays import score, scorer
from frame_eval.hosts.register import evaluate
from frame_eval.hosts.to_sql import raw_sql, summary_sql, to_sql
from frame_eval.inference.verdicts import GateResult
from frame_eval.metrics.registry import list_metrics
from frame_eval.request.keys import cube, grouping_sets, rollup
from frame_eval.request.layout import models
from frame_eval.request.wrappers import (
    counts,
    folds,
    graded,
    logits,
    lower_is_positive,
    outcomes,
    soft,
)

__all__ = [
    "EvalError",
    "EvalWarning",
    "GateResult",
    "counts",
    "cube",
    "evaluate",
    "folds",
    "graded",
    "grouping_sets",
    "list_metrics",
    "logits",
    "lower_is_positive",
    "metrics",
    "models",
    "outcomes",
    "raw_sql",
    "rollup",
    "score",
    "scorer",
    "soft",
    "summary_sql",
    "to_sql",
]

_register.register()


def __dir__() -> list[str]:
    """The subpackages are internal."""
    return __all__
