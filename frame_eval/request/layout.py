"""How a frame holds its labels and each model's scores."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Any, Self

import polars as pl

from frame_eval.errors import EvalError, listing
from frame_eval.formula.scoring import Scale, Scoring
from frame_eval.request.labels import (
    UNWRAP,
    named_score_dtypes,
    parse_classes,
    parse_ids,
    plain,
    shared_dtype,
)
from frame_eval.request.outcomes import OUTCOME
from frame_eval.request.source import Column, Source, one_column, require_numbers, several
from frame_eval.request.wrappers import Graded, Outcomes, Scaled, Soft, unwrapped


@dataclass(frozen=True, eq=False)
class Models:
    """Named models. Made by `models`."""

    references: Mapping[Any, Any]


def models(scores: Mapping[Any, Any]) -> Models:
    """Name several models. Each value is what `score` or `prediction` takes for one model.

    >>> df = pl.DataFrame({"y": [0, 1], "p1": [0.6, 0.4], "p2": [0.1, 0.9]})
    >>> df.eval.roc_auc("y", fe.models({"old": "p1", "new": "p2"}))["model"].to_list()
    ['old', 'new']
    """
    if not isinstance(scores, Mapping) or not scores:
        raise EvalError(f"fe.models takes a mapping from names to scores, not {scores!r}.")
    return Models(dict(scores))


class Kind(Enum):
    BINARY = "binary"
    LONG = "long"
    MULTILABEL = "multilabel"
    SINGLE_LABEL = "single-label"


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    # One column, or one for each class in the layout's order.
    columns: tuple[Column, ...]
    scale: Scale = Scale.PLAIN
    # Whether it came as lists of {label, score}, which may leave classes out.
    has_named_scores: bool = False


@dataclass(frozen=True, eq=False)
class Layout:
    kind: Kind
    # Empty with `label=None`.
    labels: tuple[Column, ...]
    models: tuple[Model, ...]
    names_models: bool
    # Whether the models' columns hold predicted labels rather than scores.
    predicted: bool
    # None if the classes must be read from the data.
    classes: pl.Series | None = None
    class_dtype: pl.DataType | None = None
    class_col: Column | None = None
    # Whether the label is the share of each row that is positive.
    is_soft: bool = False
    # Whether `classes=` gave the classes, and so their order.
    is_ordered: bool = False
    # The classes that `only` chooses: see `parse_only`.
    only: tuple[Any, ...] | None = None
    # Whether the models' columns came as `correct=`. Every row is then a positive.
    is_graded: bool = False
    # The class names that results show, if `classes` holds ids.
    names: pl.Series | None = None
    # With `fe.graded`: the least grade of a positive.
    relevant: float | None = None

    @property
    def class_names(self) -> pl.Series | None:
        return self.classes if self.names is None else self.names

    @property
    def places(self) -> list[int]:
        """Each class's index in a list column. Named ids from 0 to k - 1 are their own indexes."""
        assert self.classes is not None
        places, ids = list(range(len(self.classes))), self.classes.to_list()
        are_places = self.names is not None and self.classes.dtype.is_integer()
        return ids if are_places and sorted(ids) == places else places

    def known_as(self, labels: pl.DataType) -> pl.Series:
        """The classes as a list of {label, score} has them: ids if numeric, else names."""
        known = self.classes if labels.is_numeric() else self.class_names
        assert known is not None
        return known

    @cached_property
    def scoring(self) -> Scoring:
        return Scoring(tuple(model.scale for model in self.models))

    def of_model(self, model: Model) -> Self:
        return replace(self, models=(model,))

    def takes_softmax(self, model: Model) -> bool:
        """Whether the scores are a softmax of the columns, and so always Float64."""
        return self.kind is Kind.SINGLE_LABEL and model.scale is Scale.LOGITS

    @property
    def declared_order(self) -> list[str]:
        """The order of an Enum of labels. It holds even where the predictions are plain text."""
        dtype = self.labels[0].dtype if self.labels else None
        is_inferred_text = self.class_dtype == pl.String and self.classes is None
        applies = is_inferred_text and self.kind is Kind.SINGLE_LABEL
        return list(dtype.categories) if applies and isinstance(dtype, pl.Enum) else []

    def two_valued(self, model: Model | None = None) -> list[Column]:
        """The columns that must be binary: the labels, and one model's predictions or all."""
        if self.kind is Kind.SINGLE_LABEL or self.is_graded:
            return []
        models = (self.models if model is None else [model]) if self.predicted else []
        labels = () if self.is_soft or self.relevant else self.labels
        columns = [*labels, *(column for m in models for column in m.columns)]
        return [column for column in columns if not column.is_packed]


# A single column, or a column for each class by its label.
_Columns = Column | dict[Any, Column]
_ParsedModel = tuple[str, _Columns, Scale]


def parse_layout(
    source: Source, label: Any, score: Any, options: Mapping[str, Any], any_classes: bool
) -> Layout:
    """With `any_classes`, predicted labels are multiclass unless an option says binary."""
    if options.get("correct") is not None:
        return _graded_layout(source, label, score, options)
    predicted = options.get("prediction") is not None
    if predicted == (score is not None):
        raise EvalError(
            "Pass either score (numbers) or prediction (labels), and not both. A column of right"
            " and wrong goes in correct=."
        )
    argument = "prediction" if predicted else "score"
    references = options["prediction"] if predicted else score
    resolved, names_models = _parse_models(source, argument, references)
    per_model = [columns for _, columns, _ in resolved]
    is_soft = isinstance(label, Soft)
    reference = label.reference if isinstance(label, Soft | Graded) else label
    labels = None if label is None else _resolve(source, "label", reference)
    listed, names = parse_ids(options.get("classes"))
    by_class = [columns for columns in (*per_model, labels) if isinstance(columns, dict)]
    classes = parse_classes(list(by_class[0])) if listed is None and by_class else listed

    label_columns = () if labels is None else _in_order(labels, classes, names)
    parsed = tuple(
        Model(name, _in_order(columns, classes, names), scale, _has_named_scores(columns))
        for name, columns, scale in resolved
    )
    outputs = [column for model in parsed for column in model.columns]
    for column in [] if predicted else outputs:
        if named_score_dtypes(column) is None:
            require_numbers(source, "score", column)

    spans = list(map(_spans_classes, per_model))
    class_col = options.get("class_col")
    if labels is None:  # then only a threshold, a mask or a prediction for each class can say so
        is_masked = options.get("missing") == "mask"
        has_threshold = options.get("threshold") is not None
        multilabel = any(spans) and (predicted or has_threshold or is_masked)
    else:
        multilabel = _spans_classes(labels)
    if is_soft:
        if multilabel or any(spans) or class_col is not None:
            raise EvalError("fe.soft is for a binary problem: one column of shares, and one score.")
        require_numbers(source, "label", label_columns[0])
        return Layout(Kind.BINARY, label_columns, parsed, names_models, predicted, is_soft=True)
    if isinstance(label, Graded):
        if multilabel or any(spans) or class_col is not None:
            raise EvalError("fe.graded takes one column of grades, and one score for each model.")
        grades = (require_numbers(source, "grade", label_columns[0]),)
        return Layout(Kind.BINARY, grades, parsed, names_models, predicted, relevant=label.relevant)
    if class_col is not None:
        if multilabel or any(spans):
            raise EvalError("With class_col, each row has one label and one score for its class.")
        class_col, kind = one_column(source, "class_col", class_col), Kind.LONG
    elif multilabel or (any(spans) and not predicted):
        _require_a_value_per_class(argument, spans, classes, outputs[0])
        kind = Kind.MULTILABEL if multilabel else Kind.SINGLE_LABEL
    elif any(spans):
        raise EvalError("A prediction for each class needs a label for each class, too.")
    else:
        is_listed = listed is not None or options.get("only") is not None
        says_classes = is_listed or options.get("average", "auto") != "auto"
        says_binary = any(options.get(name) is not None for name in ("pos_label", "prevalence"))
        has_classes = predicted and (says_classes or (any_classes and not says_binary))
        kind = Kind.SINGLE_LABEL if has_classes else Kind.BINARY

    if kind is Kind.BINARY:
        return Layout(kind, label_columns, parsed, names_models, predicted)
    if any(model.scale is Scale.LOWER_IS_POSITIVE for model in parsed):
        raise EvalError(
            "fe.lower_is_positive is for a binary problem, and this call has several classes."
            " Negate the scores."
        )
    if kind is Kind.SINGLE_LABEL and not predicted and classes is not None and len(classes) < 2:
        raise EvalError(f"A score for each class needs two or more classes.{UNWRAP}")
    class_columns = [class_col] if class_col else [*label_columns, *outputs]
    dtype = shared_dtype(source, class_columns) if classes is None else classes.dtype
    layout = Layout(kind, label_columns, parsed, names_models, predicted, classes, dtype, class_col)
    return layout if names is None else replace(layout, names=names, class_dtype=names.dtype)


def _graded_layout(source: Source, label: Any, score: Any, options: Mapping[str, Any]) -> Layout:
    others = "prediction", "threshold", "pos_label", "prevalence", "classes", "class_col", "only"
    arguments = {"label": label, "score": score} | {name: options.get(name) for name in others}
    if options.get("average", "auto") not in ("auto", None):
        arguments["average"] = options["average"]
    if extra := [name for name, value in arguments.items() if value is not None]:
        raise EvalError(f"correct already says which answers are right. Leave {extra[0]} out.")
    resolved, names_models = _parse_models(source, "correct", options["correct"])
    graded = []
    for name, columns, _ in resolved:
        if not isinstance(columns, Column):
            raise EvalError("correct takes one column for each model. To name them, see fe.models.")
        graded.append(Model(name, (require_numbers(source, "correct", columns),)))
    return Layout(Kind.BINARY, (), tuple(graded), names_models, True, is_graded=True)


def _parse_models(source: Source, argument: str, reference: Any) -> tuple[list[_ParsedModel], bool]:
    """The models, and whether the result names them."""
    resolved, names_models = list[_ParsedModel](), True
    if isinstance(reference, Models):
        for name, item in reference.references.items():
            inner, scale = unwrapped(argument, item)
            resolved.append((str(name), _resolve(source, argument, inner), scale))
    else:
        items = several(source, reference)
        for item in [reference] if items is None else items:
            inner, scale = unwrapped(argument, item)
            is_several = isinstance(inner, Models) or several(source, inner) is not None
            if isinstance(item, Scaled) and is_several:
                raise EvalError(
                    f"fe.{scale.value} wraps one model. Wrap each model of a list, or give one"
                    " model's classes as a mapping from class to column."
                )
            if isinstance(inner, Mapping) and items is None:
                resolved.append((argument, _resolve(source, argument, inner), scale))
            elif isinstance(inner, Mapping | list):
                raise EvalError("Name models that have a column per class: fe.models({name: ...}).")
            else:
                resolved += [(c.name, _unnested(source, c), scale) for c in source.columns(inner)]
        names_models = items is not None or len(resolved) != 1
    names = [name for name, _, _ in resolved]
    if not names or len(set(names)) < len(names):
        raise EvalError(
            f"{argument} needs models of distinct names, not [{listing(names)}]: see fe.models."
        )
    return resolved, names_models


def _resolve(source: Source, argument: str, reference: Any) -> _Columns:
    if isinstance(reference, Outcomes) and argument == "label":
        return OUTCOME
    if isinstance(reference, Mapping):
        return {plain(k): one_column(source, argument, r) for k, r in reference.items()}
    return _unnested(source, one_column(source, argument, reference))


def _unnested(source: Source, column: Column) -> _Columns:
    if not isinstance(column.dtype, pl.Struct):
        return column
    fields = source.fields(column)
    if fields.keys() == {"label", "score"} and fields["label"].is_text:
        raise EvalError(
            f"{column.name!r} holds one label and its score a row. Pass that label as prediction=,"
            " or a list with every class's label and score as score= (a pipeline's top_k=None)."
        )
    return fields


def _has_named_scores(columns: _Columns) -> bool:
    return isinstance(columns, Column) and named_score_dtypes(columns) is not None


def _spans_classes(columns: _Columns) -> bool:
    return isinstance(columns, dict) or columns.is_packed


def _in_order(
    columns: _Columns, classes: pl.Series | None, names: pl.Series | None
) -> tuple[Column, ...]:
    if isinstance(columns, Column):
        return (columns,)
    assert classes is not None
    # A struct's fields can only be text, whatever the classes are.
    by_name = {str(name): column for name, column in columns.items()} | columns
    if names is not None and not all(key in by_name or str(key) in by_name for key in classes):
        classes = names
    ordered = [by_name.get(name, by_name.get(str(name))) for name in classes]
    if len(columns) != len(classes) or None in ordered:
        raise EvalError(
            f"The classes differ: [{listing(columns)}] in one argument, [{listing(classes)}] in"
            " another. Name the same classes in each."
        )
    return tuple(column for column in ordered if column is not None)


def _require_a_value_per_class(
    argument: str, spans: list[bool], classes: pl.Series | None, first: Column
) -> None:
    if not all(spans):
        raise EvalError(
            f"With several classes, every model's {argument} needs a value for each class:"
            " a mapping from class to column, or a list, array or struct column."
        )
    if classes is None:
        more = UNWRAP if argument == "score" and not _has_named_scores(first) else ""
        raise EvalError(
            f"{first.name!r} holds lists. Name their classes, in order, with classes=.{more}"
        )
