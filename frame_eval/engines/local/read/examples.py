"""One model's rows, checked and turned into arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from frame_eval.checks.requirements import InputRequirements
from frame_eval.checks.rules import RowRules
from frame_eval.engines.local.codes import encode
from frame_eval.engines.local.program import ExampleSchema
from frame_eval.engines.local.read.classes import class_codes
from frame_eval.engines.local.read.columns import (
    Input,
    Reader,
    Selection,
    Statistics,
    find,
    precision_of,
)
from frame_eval.engines.local.read.validate import Checks
from frame_eval.formula.columns import CLASS, PREDICTED, WEIGHT, threshold_of
from frame_eval.formula.operations import Array
from frame_eval.formula.term import Term
from frame_eval.reading.examples import example_columns, is_kept
from frame_eval.request.layout import Kind, Layout, Model
from frame_eval.request.request import Request
from frame_eval.request.threshold import Lookup


@dataclass(eq=False)
class Examples:
    schema: ExampleSchema
    # Positions in the frame; None for all its rows.
    rows: Array | None
    columns: dict[Term, Array]
    # The frame's classes.
    classes: pl.Series
    dropped: "Examples | None" = None
    negative_label: Any = None
    # The values of the recipes' shared terms, once a binarization has needed them.
    shared: dict[Term, Array] = field(default_factory=dict, init=False)

    @property
    def layout(self) -> Layout:
        return self.schema.layout

    def take(self, chosen: Array) -> "Examples":
        """Some of the examples, as a frame of their own."""
        return replace(self, rows=None, columns={t: v[chosen] for t, v in self.columns.items()})

    def with_column(self, term: Term, values: Array) -> "Examples":
        return replace(self, columns={**self.columns, term: values})


def _schema(request: Request, model: Model, columns: Sequence[Term]) -> ExampleSchema:
    layout = request.layout
    precisions = list(map(precision_of, model.columns))
    precisions = [np.float64] if layout.takes_softmax(model) else precisions
    has_row_thresholds = isinstance(request.threshold, Lookup) and request.keys.has_subtotals
    if has_row_thresholds and has_column_per_class(layout):
        columns = [*columns, *map(threshold_of, range(len(model.columns)))]
    branch = layout.models.index(model) if layout.scoring.is_mixed else None
    own, flagged = layout.of_model(model), request.binary.flagged
    return ExampleSchema(own, frozenset(columns), precisions, branch, flagged)


def has_column_per_class(layout: Layout) -> bool:
    return layout.kind in (Kind.MULTILABEL, Kind.SINGLE_LABEL)


class ExampleReader:
    """Reads a model's examples and any baseline's, on the rows that are complete for both."""

    def __init__(
        self, request: Request, models: Sequence[Model], requirements: InputRequirements
    ) -> None:
        self._request, self._kept = request, is_kept(request, models)
        self.models = [_ModelReader(request, model, models, requirements) for model in models]
        self.schemas = [reader.schema for reader in self.models]
        if self._kept is not None:
            # Dropped rows are counted too.
            self._counts = self.models[0].columns[WEIGHT] if request.has_counts else None
            self._dropping = Selection(t for t in (self._kept, self._counts) if t is not None)

    def read(self, rows: Input, classes: pl.Series) -> list[Examples]:
        layout, positions, dropped = self._request.layout, None, None
        ids = classes if layout.classes is None else layout.classes
        if self._kept is not None:
            arrays = self._dropping.arrays(rows)
            kept = arrays[self._kept]
            lost, columns = np.flatnonzero(~kept), {}
            if layout.class_col is not None:
                columns[CLASS] = class_codes(rows[layout.class_col][lost], ids)
            if self._counts is not None:
                columns[WEIGHT] = arrays[self._counts][lost].astype(float)
            dropped = Examples(self.schemas[0], lost, columns, classes)
            if len(lost):
                rows, positions = Input(rows.frame().filter(kept).to_dict()), np.flatnonzero(kept)
        examples = []
        for reader in self.models:
            negative, arrays = reader.validate(rows, ids), reader.arrays(rows, ids)
            examples.append(Examples(reader.schema, positions, arrays, classes, dropped, negative))
        return examples


class _ModelReader:
    def __init__(
        self, request: Request, model: Model, paired: Sequence[Model], required: InputRequirements
    ) -> None:
        rules = RowRules(request, model, required, None)
        self.checks, self._negative_label = Checks(rules.rules), rules.negative_label
        self._statistics = Statistics(self.checks.statistics)
        self.columns = example_columns(request, model, paired)
        self.schema = _schema(request, model, list(self.columns))
        numbers = (term for name, term in self.columns.items() if name is not PREDICTED)
        self._selection = Selection(t for t in numbers if t.op not in ("class_of", "unit_of"))

    def validate(self, rows: Input, classes: pl.Series) -> Any:
        """Raises for bad data. Returns the negative label, if the rows show it."""
        statistics = self._statistics.values(rows, classes)
        values = self.checks.validate(statistics, lambda t: find(rows.frame(), Reader(classes), t))
        return None if self._negative_label is None else values[self._negative_label]

    def arrays(self, rows: Input, classes: pl.Series) -> dict[Term, Array]:
        selected = self._selection.arrays(rows, classes)

        def array(term: Term) -> Array:
            if term in selected:
                return selected[term]
            if term.op == "class_of":
                return class_codes(rows[term.value], classes)
            if term.op == "unit_of":
                return encode(rows[term.value])[0]
            # A prediction for which, where a condition holds, another label stands in.
            (condition, label, prediction), read = term.args, Reader(classes)
            holds, labels = rows.frame().select(holds=read(condition), labels=read(label))
            return np.where(holds.to_numpy(), class_codes(labels, classes), array(prediction))

        return {name: array(term) for name, term in self.columns.items()}
