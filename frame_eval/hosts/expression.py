"""`pl.col(score).eval`."""

import functools
from typing import Any, Literal, Protocol

import polars as pl

from frame_eval.errors import unknown
from frame_eval.hosts.group_lists import metric_expression
from frame_eval.metrics.registry import MetricLike, by_name, resolve
from frame_eval.request.soft import Soft

_OPTIONS = ("weight", "pos_label", "threshold", "missing")


class MetricMethod(Protocol):
    """`ExpressionEvaluator.metric`, with the metric chosen."""

    def __call__(
        self,
        label: str | pl.Expr | Soft | None,
        *,
        weight: str | pl.Expr | None = None,
        pos_label: Any = None,
        threshold: float | str | pl.Expr | None = None,
        missing: Literal["raise", "drop", "unretrieved"] = "raise",
        **parameters: Any,
    ) -> pl.Expr: ...


class ExpressionEvaluator:
    """Every binary metric, as a method that gives one value a group, named `<score>_<metric>`.

    >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
    >>> df.select(pl.col("p").eval.roc_auc("y"), pl.col("p").eval.fbeta("y", beta=2)).to_dicts()
    [{'p_roc_auc': 0.75, 'p_fbeta_2': 0.5}]
    """

    def __init__(self, score: pl.Expr) -> None:
        self._score = score

    def metric(
        self,
        metric: MetricLike,
        label: str | pl.Expr | Soft | None,
        *,
        weight: str | pl.Expr | None = None,
        pos_label: Any = None,
        threshold: float | str | pl.Expr | None = None,
        missing: Literal["raise", "drop", "unretrieved"] = "raise",
        **parameters: Any,
    ) -> pl.Expr:
        """A metric by name or as an object, custom ones too. Further keywords are its parameters.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> profit = fe.metrics.from_counts("profit", lambda c: 10 * c.tp - 3 * c.fp)
        >>> df.select(pl.col("p").eval.metric(profit, "y", threshold=0.3)).to_dicts()
        [{'p_profit': 17.0}]
        """
        name, ready = resolve(_with_parameters(metric, parameters) if parameters else metric)
        value = metric_expression(ready, self._score, label, weight, pos_label, threshold, missing)
        return value.name.suffix(f"_{name}")

    def __getattr__(self, name: str) -> MetricMethod:
        if name not in by_name():
            raise AttributeError(str(unknown("metric", name, by_name())))
        method = functools.partial(self.metric, name)
        method.__doc__ = by_name()[name].formula.__doc__
        return method

    def __dir__(self) -> list[str]:
        return ["metric", *(name for name, m in by_name().items() if not m.takes_classes)]


def _with_parameters(metric: MetricLike, parameters: dict[str, Any]) -> MetricLike:
    found = by_name().get(metric) if isinstance(metric, str) else metric
    if not callable(found):
        return metric  # for `resolve` to refuse
    valid = [*found.parameters.parameters, *_OPTIONS]
    for name in parameters:
        if name not in valid:
            raise unknown("option", name, valid)
    return found(**parameters)
