"""Grouped, lazy classifier metrics. Importing registers `.eval` on pandas and Polars frames."""

import importlib as _importlib
import typing as _typing

from frame_eval import metrics
from frame_eval.errors import EvalError, EvalWarning
from frame_eval.hosts import register as _register
from frame_eval.hosts.register import evaluate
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

if _typing.TYPE_CHECKING:
    from frame_eval.hosts.arrays import score, scorer
    from frame_eval.hosts.to_sql import raw_sql, summary_sql, to_sql
    from frame_eval.inference.verdicts import GateResult
else:
    # These need the queries and the engines, which would triple the time of `import frame_eval`.
    _LAZY = {"GateResult": "inference.verdicts", "score": "hosts.arrays", "scorer": "hosts.arrays"}
    _LAZY |= dict.fromkeys(["raw_sql", "summary_sql", "to_sql"], "hosts.to_sql")

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'frame_eval' has no attribute {name!r}")
        globals()[name] = getattr(_importlib.import_module(f"frame_eval.{_LAZY[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})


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
