"""`score` and `scorer`: one number from arrays, for a training loop or for scikit-learn."""

import dataclasses
import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from frame_eval.engines.local.execute import execute
from frame_eval.errors import EvalError, unknown
from frame_eval.hosts.cache import compiled
from frame_eval.hosts.methods.metrics import metrics_query
from frame_eval.hosts.pandas_values import to_polars
from frame_eval.hosts.polars_host import PolarsFrame
from frame_eval.metrics.registry import Metric, MetricLike, resolve
from frame_eval.queries.query import Query
from frame_eval.request.labels import plain
from frame_eval.request.options import Per, Predictions
from frame_eval.request.source import Source
from frame_eval.request.wrappers import logits

_OPTIONS = [name for name in (*Predictions.__annotations__, *Per.__annotations__) if name != "by"]
# The options whose value has an item for each row.
_COLUMNS = ("weight", "prediction", "threshold", "per", "class_col")


def score(metric: MetricLike, y_true: Any, y_score: Any = None, **options: Any) -> float:
    """One metric of arrays, lists or Series, which are matched by position. NaN is undefined.

    A 2-D `y_score` has a column per class, for `classes` or else 0 to k - 1. The options are those
    of `df.eval.metrics`, with an array in place of each column's name.

    >>> fe.score("roc_auc", [0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9])
    0.75
    """
    _require_known(options)
    columns: dict[str, pl.Series] = {}
    if width := _width(y_score) or _width(y_true):
        classes = range(width) if options.get("classes") is None else options["classes"]
        options["classes"] = classes if isinstance(classes, Mapping) else list(map(plain, classes))
        if (labels := _width(y_true)) not in (0, len(classes)):
            raise EvalError(f"y_true has {labels} columns, and there are {len(classes)} classes.")
        y_true = dict(zip(classes, np.asarray(y_true).T, strict=True)) if labels else y_true
    label, scores = _named("y_true", y_true, columns), _named("y_score", y_score, columns)
    options |= {name: _named(name, options[name], columns) for name in _COLUMNS if name in options}
    if len(set(map(len, columns.values()))) > 1:
        lengths = ", ".join(f"{name} has {len(values):,}" for name, values in columns.items())
        raise EvalError(f"The arrays must have one length, and {lengths}.")
    new_host = partial(PolarsFrame, pl.DataFrame(list(columns.values())))
    host, program = compiled(new_host, _query, label, scores, options, metric)
    value = execute(program, host.rows())[-1].item()
    return math.nan if value is None else float(value)


def _query(source: Source, label: Any, score: Any, options: Any, metric: MetricLike) -> Query:
    query = metrics_query(source, label, score, options, {"value": metric})
    return dataclasses.replace(query, outputs=[o for o in query.outputs if o.name == "value"])


def scorer(metric: MetricLike, **options: Any) -> "Scorer":
    """A scikit-learn scorer, for `cross_val_score` and `GridSearchCV`. Losses are negated.

    It reads the estimator's `predict_proba`, or else its `decision_function` as logits.

    >>> fe.scorer("log_loss")
    Scorer(metric=<metric log_loss>, options={})
    """
    _require_known(options)
    resolved = resolve(metric)[1]
    if resolved.higher_is_better is None:
        raise EvalError(f"{resolved.name} has no better or worse, so a search cannot maximise it.")
    for name in ("classes", *_COLUMNS):
        if np.ndim(getattr(options.get(name), "reference", options.get(name, 0))):
            raise EvalError(
                f"A scorer takes no {name}, since it sees each fold alone. It reads the classes"
                " from the estimator, and takes weights as scikit-learn's sample_weight."
            )
    return Scorer(resolved, options)


@dataclasses.dataclass(frozen=True, eq=False)
class Scorer:
    metric: Metric
    options: Mapping[str, Any]

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        has_probabilities = hasattr(estimator, "predict_proba")
        scores = (estimator.predict_proba if has_probabilities else estimator.decision_function)(X)
        options = {**self.options, "weight": sample_weight}
        if isinstance(scores, list):  # a multilabel estimator gives a matrix for each label
            scores = np.column_stack([matrix[:, -1] for matrix in scores])
        elif not _width(y):
            classes = list(map(plain, estimator.classes_))
            if scores.ndim == 1:  # the margin of the second class
                scores = np.column_stack([np.zeros(len(scores)), scores])
            if len(classes) > 2 and not has_probabilities:
                _require_a_margin_per_class(estimator)
            if len(classes) > 2 or self.metric.takes_classes or "average" in options:
                options["classes"] = classes
            elif (positive := options.setdefault("pos_label", classes[-1])) not in classes:
                raise unknown("pos_label", positive, classes)
            else:
                k = classes.index(positive)
                scores = scores[:, k] if has_probabilities else scores[:, k] - scores[:, 1 - k]
        value = score(self.metric, y, scores if has_probabilities else logits(scores), **options)
        return value if self.metric.higher_is_better else -value

    def get_metadata_routing(self) -> Any:
        """Without this request, metadata routing would weight the fit and not the score."""
        from sklearn.utils.metadata_routing import MetadataRequest  # type: ignore[import-untyped]

        request = MetadataRequest(owner="fe.scorer")
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        """Without metadata routing, a search asks this of each scorer in a dict."""
        return True


def _require_a_margin_per_class(estimator: Any) -> None:
    """Three classes have three pairs, so the matrix's shape would not show the mistake."""
    for name, value in getattr(estimator, "get_params", dict)().items():
        if name.endswith("decision_function_shape") and value == "ovo":
            raise EvalError(f'{name}="ovo" scores pairs of classes, not classes. Set it to "ovr".')


def _require_known(options: Mapping[str, Any]) -> None:
    for name in options:
        if name in ("by", "ci", "cluster") or (name == "average" and options[name] is None):
            raise EvalError(f"{name} asks for a table, not one number. Use df.eval.metrics.")
        if name not in _OPTIONS:
            raise unknown("option", name, _OPTIONS)


def _width(values: Any) -> int:
    """The columns of a matrix that has several, or else 0."""
    shape = np.shape(getattr(values, "reference", values))
    return shape[1] if len(shape) == 2 and shape[1] > 1 else 0


def _named(name: str, value: Any, columns: dict[str, pl.Series]) -> Any:
    """The argument with each array in it added to `columns`, and replaced by its name there."""
    if isinstance(value, Mapping):
        return {key: _named(f"{name}[{key!r}]", item, columns) for key, item in value.items()}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):  # such as `fe.logits`
        names = (name if field == "reference" else field for field in vars(value))
        return type(value)(*map(partial(_named, columns=columns), names, vars(value).values()))
    if isinstance(value, str) or not hasattr(value, "__len__"):
        return value
    columns[name] = _series(name, value)
    return name


def _series(name: str, values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values.alias(name)
    if not isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        array = np.asanyarray(values)
        array = array[:, 0] if array.shape[1:] == (1,) else array
        if array.dtype.kind in "biuf" and array.dtype.isnative and type(array) is np.ndarray:
            return pl.Series(name, array)
        values = array.tolist() if array.ndim > 1 or not isinstance(values, list) else values
    return to_polars(name, pd.Series(values)).alias(name)
