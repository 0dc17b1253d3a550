"""`Query`: an engine-independent description of a result."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from frame_eval.checks.requirements import InputRequirements, needs_every_score, require_met
from frame_eval.errors import EvalError
from frame_eval.formula.classes import Binarization, Scope
from frame_eval.formula.columns import ISOTONIC_BLOCK, SCORE
from frame_eval.formula.scoring import for_model
from frame_eval.formula.term import Term, walk
from frame_eval.queries import shapes
from frame_eval.request.labels import holds_labels
from frame_eval.request.layout import Kind, Layout
from frame_eval.request.request import Request
from frame_eval.request.source import Column
from frame_eval.request.threshold import TOP_SCORE_DECIDES, Lookup


class Output(NamedTuple):
    """A column of the result."""

    name: str
    dtype: Any
    # A list has a term or a text for each of a group's rows. None is filled in by the shape.
    value: Term | Sequence[Term] | Sequence[str | None] | None = None


@dataclass(eq=False)
class Query:
    request: Request
    shape: shapes.Shape
    outputs: Sequence[Output]
    requirements: InputRequirements = field(default_factory=InputRequirements)
    # Whether each class has rows of its own; and whether it has them in a group that lacks it.
    by_class: bool = True
    every_class: bool = True
    # The model that the others are paired with, on shared rows. It has no rows in the result.
    baseline: int | None = None
    # The multiple-testing correction that gives `p_adjusted`, over the whole result.
    adjust: str | None = None
    # The models that are paired with the baseline, if not all the others.
    challengers: Sequence[int] | None = None

    def __post_init__(self) -> None:
        layout, keys = self.request.layout, self.request.keys
        if self.request.has_unretrieved:
            _require_no_score_needed(self.shape, layout)
        if self.requirements.labels and not layout.labels:
            raise EvalError(
                "This method needs labels. With label=None, ask metrics, sweep or choose_threshold"
                " for alert_rate. To estimate the rest from calibrated scores, see fe.soft."
            )
        require_met(self.requirements.ranges, layout.scoring)
        pools_classes = not self.by_class or isinstance(self.shape, shapes.PerClassAndAverage)
        if pools_classes and layout.kind is Kind.SINGLE_LABEL and self.request.threshold:
            raise EvalError(TOP_SCORE_DECIDES)
        if self.baseline is not None and layout.scoring.is_mixed:
            self.outputs = [_for_baseline(self.baseline, output) for output in self.outputs]
        leading = [Output(key.name, key.dtype) for key in self.keys]
        if keys.has_subtotals:
            leading.append(Output("grouping_id", pl.Int64))
        if layout.names_models:
            leading.append(Output("model", pl.String))
        if self.has_class_label:
            leading.append(Output("class_label", layout.class_dtype))
        self.schema: dict[str, pl.DataType] = {}
        for name, dtype, _ in (*leading, *self.outputs):
            if name in self.schema:
                raise EvalError(
                    f"The result would have two columns named {name!r}. Rename the key, or give"
                    " the metric another name with a mapping in metrics=."
                )
            self.schema[name] = dtype

    @cached_property
    def level_keys(self) -> tuple[Column, ...]:
        """The columns of `across`, where its levels have rows of their own."""
        return () if isinstance(self.shape, shapes.OverPairs) else self.request.across.columns

    @cached_property
    def keys(self) -> tuple[Column, ...]:
        """The result's first columns."""
        return (*self.request.keys.columns, *self.level_keys)

    @cached_property
    def text_keys(self) -> dict[int, Column]:
        """The keys that hold text, by their position in the result."""
        return {place: key for place, key in enumerate(self.keys) if key.is_text}

    @cached_property
    def has_class_label(self) -> bool:
        return self.by_class and self.request.layout.kind is not Kind.BINARY

    @cached_property
    def models(self) -> list[int]:
        """The positions of the models that get rows."""
        positions = self.challengers or range(len(self.request.layout.models))
        return [m for m in positions if m != self.baseline]

    @cached_property
    def terms(self) -> dict[str, Term]:
        """The columns that are one term each."""
        return {name: value for name, _, value in self.outputs if isinstance(value, Term)}

    @cached_property
    def every_term(self) -> list[Term]:
        """Every term that an engine must compute, for the columns and for the shape."""
        values: list[Any] = []
        for _, _, value in self.outputs:
            values += value if isinstance(value, Sequence) else [value]
        if isinstance(self.shape, shapes.PerThreshold | shapes.PerBin):
            values.append(self.shape.keep)
        elif isinstance(self.shape, shapes.PerScore):
            values += [SCORE.min(), SCORE.max()]  # a stream's partial sums need their scores
        elif isinstance(self.shape, shapes.PerCell):
            values += self.shape.cells or []
        return [term for term in values if isinstance(term, Term)]

    @cached_property
    def is_resampled(self) -> bool:
        if isinstance(self.shape, shapes.PerBin) and self.shape.resampled is not None:
            return True
        return any(term.op == "resampled" for term in walk(self.every_term))


def _for_baseline(baseline: int, output: Output) -> Output:
    """Resolve the column's branches that depend on the scale of the baseline's scores."""

    def resolved(value: Any) -> Any:
        if isinstance(value, Term):
            return for_model(value, baseline, is_baseline=True)
        return list(map(resolved, value)) if isinstance(value, list | tuple) else value

    return output._replace(value=resolved(output.value))


def _require_no_score_needed(shape: shapes.Shape, layout: Layout) -> None:
    if any(map(layout.takes_softmax, layout.models)):
        raise needs_every_score("The softmax of fe.logits")
    if isinstance(shape, shapes.Procedure) and not shape.takes_unretrieved:
        raise needs_every_score(shape.name)
    if isinstance(shape, shapes.PerBin):
        raise needs_every_score("A table of score bins")
    if isinstance(shape, shapes.PerCell) and shape.cells is None:
        raise needs_every_score("A confusion matrix of each example's top class")


def require_new_columns(query: Query, existing: Container[Any]) -> None:
    """Refuse to add a column to the user's rows under a name that they already have."""
    for name in (output.name for output in query.outputs if output.name in existing):
        raise EvalError(f"The result adds a column {name!r}, and the frame has one. Rename yours.")


def require_per_class(method: str, options: Mapping[str, Any]) -> None:
    if options.get("average", "auto") not in ("auto", None):
        raise EvalError(f"{method} has rows for each class, and takes no average. Leave it out.")


def cell_dtype(request: Request) -> type[pl.DataType]:
    return pl.Int64 if request.counts_rows else pl.Float64


def ends_of(name: str, ends: Sequence[Term | Sequence[Term] | None]) -> list[Output]:
    """The two columns of a value's confidence interval."""
    return [Output(f"{name}_low", pl.Float64, ends[0]), Output(f"{name}_high", pl.Float64, ends[1])]


def positives(request: Request, rows: Term) -> list[Output]:
    """The column `n_pos`, if there are labels. With soft labels it is fractional."""
    dtype = pl.Float64 if request.layout.is_soft else pl.Int64
    return [Output("n_pos", dtype, rows)] if request.layout.labels else []


class LocalNeed(NamedTuple):
    """A feature that only the local engine has, and the workaround to suggest on SQL engines."""

    what: str
    way_out: str = "Collect the columns that it needs, or a sample, into Polars or pandas."


def local_needs(query: Query) -> Iterator[LocalNeed]:
    shape, layout = query.shape, query.request.layout
    if isinstance(shape, shapes.Procedure | shapes.PerRow | shapes.Combined):
        yield LocalNeed(shape.name)
    if isinstance(query.request.threshold, Lookup):
        way_out = "Join the thresholds to the rows, and pass that column as threshold=."
        yield LocalNeed("A mapping or table as threshold=", way_out)
    predictions = (c for model in layout.models for c in model.columns if layout.predicted)
    for column in (*layout.labels, *predictions):
        if holds_labels(column, layout.classes):
            way_out = "Make it a list of Booleans, or pass a mapping from class to column."
            yield LocalNeed(f"A list of labels, such as {column.name!r},", way_out)
    if isinstance(shape, shapes.PerBin) and shape.index is ISOTONIC_BLOCK:
        yield LocalNeed('strategy="isotonic"', 'Use "uniform" or "quantile".')
    if isinstance(shape, shapes.PerBin) and shape.resampled:
        yield LocalNeed("ci= on these bins, which needs the bootstrap,")
    for name, _, value in query.outputs:
        terms = [value] if isinstance(value, Term) else value or []
        for term in walk(term for term in terms if isinstance(term, Term)):
            need = term.operation.local_only
            if isinstance(term.value, Scope) and term.value.binarization is Binarization.BALANCED:
                need = need or "classes reweighted alike, as roc_auc_ovo does"
            if need:
                yield LocalNeed(f"{name}, which needs {need},")
