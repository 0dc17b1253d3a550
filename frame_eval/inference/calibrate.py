"""`calibrate`: apply a calibration table to the scores, and add the results as columns."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from frame_eval import threads
from frame_eval.checks.requirements import (
    InputRequirements,
    ScoreRange,
    probabilities_for,
    require_met,
)
from frame_eval.engines.local.facade import FitFinder, Fits, Input, Problems, read_problems, warn
from frame_eval.errors import EvalError, listing
from frame_eval.formula.columns import CLASS, SCORE, score_of
from frame_eval.formula.logistic import log_odds
from frame_eval.formula.operations import Array
from frame_eval.formula.scoring import LARGEST_EXPONENT, Scale
from frame_eval.formula.steps import calculate
from frame_eval.inference.fit_calibration import least_finite_logit, logits_of
from frame_eval.queries.query import Output, Query
from frame_eval.queries.shapes import PerRow
from frame_eval.request.keys import Keys
from frame_eval.request.layout import Kind, Layout, Model, Models
from frame_eval.request.request import Request
from frame_eval.request.saved import (
    CalibrationTable,
    is_cut_short,
    leading_columns,
    logits_too_large,
)
from frame_eval.request.source import Source
from frame_eval.request.wrappers import unwrapped

Table = pl.DataFrame | pl.LazyFrame


def calibrate(
    source: Source, score: Any, table: Table, name: str | None, options: Mapping[str, Any]
) -> Query:
    if source.keys([]):
        raise EvalError("calibrate reads its keys from the table. Call it on the frame itself.")
    request = _request(source, score, leading_columns(table.collect_schema().names()), options)
    layouts = [NewColumns.of(request.layout, model, score) for model in request.layout.models]
    outputs = [output for layout in layouts for output in layout.outputs]
    if name is not None and (len(outputs) > 1 or not isinstance(name, str)):
        added = listing(output.name for output in outputs)
        raise EvalError(f"name is the text for one new column, and this call adds {added}.")
    if name is not None:
        outputs = [outputs[0]._replace(name=name)]

    def compute(rows: Input) -> list[pl.Series]:
        parsed = CalibrationTable.parse(table.lazy().collect(), request.layout, request.keys)
        results = zip(layouts, _calibrated(request, parsed, rows), strict=True)
        return [column for layout, values in results for column in layout.columns(values)]

    requirements = InputRequirements(labels=False)
    return Query(request, PerRow("calibrate", compute), outputs, requirements, by_class=False)


def _request(
    source: Source, score: Any, leading: Sequence[str], options: Mapping[str, Any]
) -> Request:
    """The table's leading columns give the keys, and say whether each class has its own fit."""
    request = Request.parse(source, None, score, {**options, "missing": "drop"})
    layout = request.layout
    if "class_label" in leading and layout.kind is Kind.SINGLE_LABEL:
        layout = replace(layout, kind=Kind.MULTILABEL)
    if "grouping_id" in leading:  # it follows the keys
        names = list(leading[: leading.index("grouping_id")])
    else:
        names = list(leading)
        if "class_label" in names and layout.kind is not Kind.BINARY:
            names.remove("class_label")
        if "model" in names and (layout.names_models or _reference(source, "model") is None):
            names.remove("model")
    if "class_label" in set(leading) - set(names) and layout.kind is Kind.BINARY:
        names.append("class_label")
    references = {name: _reference(source, name) for name in names}
    if absent := [name for name, reference in references.items() if reference is None]:
        way_out = "Give a score for each class." if "class_label" in absent else "Add it."
        raise EvalError(
            f"The calibration table has a fit for each {listing(absent)}, and the frame has no"
            f" such column. {way_out}"
        )
    return replace(request, layout=layout, keys=Keys.parse(source, list(references.values())))


def _reference(source: Source, name: str) -> str | int | None:
    """The frame's column of this name, if any. pandas may name it by the number itself."""
    for reference in (name, int(name)) if name.isdecimal() else (name,):
        with suppress(EvalError):
            source.keys([reference])
            return reference
    return None


def _calibrated(request: Request, table: CalibrationTable, rows: Input) -> Iterator[Array]:
    """For each model: a row for each of its score columns, with NaN where a score is missing."""
    is_softmax = request.layout.kind is Kind.SINGLE_LABEL
    if is_softmax and table.methods - {"temperature"}:
        raise EvalError(
            f"The calibration table holds {listing(sorted(table.methods))} for one score, and score"
            ' has several classes. Fit them with method="temperature".'
        )
    models, sums_to_one = request.layout.models, "calibrate" if is_softmax else None
    requirements = [
        InputRequirements(_ranges(table, model), sums_to_one, labels=False) for model in models
    ]
    for model, required in zip(models, requirements, strict=True):
        require_met(required.ranges, request.layout.of_model(model).scoring)
    per_model = read_problems(request, rows, requirements)
    for model, (data, problems) in zip(models, per_model, strict=True):
        finder = FitFinder(table, data.key_values(data.groups), data.classes)
        examples = problems.examples
        scores, slots = _scores_and_slots(problems)
        is_needed = np.zeros(problems.slots, bool)
        for of_class in slots:
            is_needed[of_class] = True
        fits = finder.find(model.name, problems, is_needed)
        calibrated = np.full((len(scores), rows.height), np.nan)
        kept = slice(None) if examples.rows is None else examples.rows
        if is_softmax:
            from scipy.special import softmax

            logits = logits_of(examples)
            _warn_if_cut_short(model, fits, slots[0], least_finite_logit(logits))
            logits.clip(-LARGEST_EXPONENT, out=logits)
            calibrated[:, kept] = softmax(fits.values[1, fits.first[slots[0]]] * logits, 0)
        else:
            for k, (score, slot) in enumerate(zip(scores, slots, strict=True)):
                if not table.has_knots:
                    _warn_if_cut_short(model, fits, slot, score)
                calibrated[k, kept] = _apply(problems, fits, table.has_knots, score, slot)
        yield calibrated


def _warn_if_cut_short(model: Model, fits: Fits, slots: Array, logits: Array) -> None:
    if model.scale is Scale.LOGITS:
        rows = np.flatnonzero(np.abs(logits) > LARGEST_EXPONENT)
        intercept, slope = fits.values[:, fits.first[slots[rows]]]
        if is_cut_short(intercept, slope, logits[rows].astype(float)).any():
            warn(logits_too_large(model.name))


def _ranges(table: CalibrationTable, model: Model) -> tuple[ScoreRange, ...]:
    if not table.has_knots:
        return (probabilities_for("calibrate"),)
    knots = table.fits[0, table.has_fit & table.is_of(model.name)]
    has_raw_scores = ((knots < 0) | (knots > 1)).any()
    if has_raw_scores and model.scale is Scale.LOGITS:
        raise EvalError(
            "The calibration table has knots outside [0, 1], so it was not fitted with fe.logits."
            f" Pass {model.name!r} as it was passed then."
        )
    if has_raw_scores or not knots.size:
        return ()
    reason = "the calibration table was fitted on scores within [0, 1]. Wrap logits in fe.logits."
    return (ScoreRange(0, 1, reason, of_probabilities=True),)


def _scores_and_slots(problems: Problems) -> tuple[list[Array], list[Array]]:
    columns = problems.examples.columns
    if SCORE in columns:
        return [columns[SCORE]], [problems.slot_of(CLASS)]
    classes, first = range(problems.classes), problems.group.astype(np.int64) * problems.classes
    return [columns[score_of(k)] for k in classes], [first + k for k in classes]


def _apply(problems: Problems, fits: Fits, has_knots: bool, scores: Array, slots: Array) -> Array:
    from scipy.special import expit

    scoring = problems.examples.layout.scoring
    term = scoring.own(scoring.probability(SCORE)) if has_knots else log_odds(SCORE, scoring)

    def of_rows(rows: slice) -> Any:
        (x,) = calculate([term], {SCORE: scores[rows].astype(float)})
        first = fits.first[slots[rows]]
        if has_knots:
            return _interpolated(x, fits.values, first, fits.last[slots[rows]])
        return expit(fits.values[0, first] + fits.values[1, first] * x)

    return np.concatenate([np.empty(0), *threads.parallel(of_rows, threads.chunks(len(scores)))])


def _interpolated(x: Array, values: Array, first: Array, last: Array) -> Array:
    """Interpolate linearly between each row's knots, and hold the end values beyond them."""
    (knots, probability), below = values, first
    for bit in reversed(range(int((last - first).max()).bit_length())):  # vectorized bisection
        trial = np.minimum(below + 2**bit, last)
        below = np.where(knots[trial] <= x, trial, below)
    above = np.minimum(below + 1, last)
    with np.errstate(all="ignore"):
        fraction = np.fmin((x - knots[below]) / (knots[above] - knots[below]), 1)
    fraction[x <= knots[below]] = 0
    return np.asarray(probability[below] + fraction * (probability[above] - probability[below]))


@dataclass(frozen=True, eq=False)
class NewColumns:
    """The columns added for one model. They have the same shape as its score columns."""

    layout: Layout
    outputs: list[Output]

    @classmethod
    def of(cls, layout: Layout, model: Model, score: Any) -> Self:
        if isinstance(score, Models):
            score = {str(name): item for name, item in score.references.items()}[model.name]
        if isinstance(unwrapped("score", score)[0], Mapping):
            return cls(layout, [Output(f"{c.name}_calibrated", pl.Float64) for c in model.columns])
        return cls(layout, [Output(f"{model.name}_calibrated", _dtype(layout, model))])

    def columns(self, values: Array) -> list[pl.Series]:
        """`values` has a row for each class, and NaN for an example that has no score."""
        dtype = self.outputs[0].dtype
        if dtype == pl.Float64:
            return [pl.Series(row, nan_to_null=True) for row in values]
        if isinstance(dtype, pl.Struct):
            packed = pl.DataFrame(dict(zip(dtype.to_schema(), values, strict=True))).to_struct()
        else:
            packed = self._lists(values, dtype.inner).cast(dtype)
        is_known = pl.Series(~np.isnan(values[0]))
        return [pl.select(pl.when(is_known).then(packed)).to_series()]

    def _lists(self, values: Array, item: pl.DataType) -> pl.Series:
        order, (classes, rows) = np.argsort(self.layout.places), values.shape
        items = pl.Series(values[order].T.ravel())
        if isinstance(item, pl.Struct):
            labels = self.layout.known_as(item.fields[0].dtype)  # type: ignore[arg-type]
            both = {"label": labels.gather(np.tile(order, rows)), "score": items}
            items = pl.DataFrame(both).to_struct()
        return items.reshape((rows, classes))


def _dtype(layout: Layout, model: Model) -> Any:
    if layout.classes is None or layout.class_names is None or layout.class_col is not None:
        return pl.Float64
    original: Any = model.columns[0].dtype
    if not model.columns[0].is_packed:  # a struct, whose fields are the classes' names or ids
        named = zip(model.columns, layout.class_names, layout.classes, strict=True)
        fields = (name if c.name.endswith(f".{name}") else id_ for c, name, id_ in named)
        return pl.Struct(dict.fromkeys(map(str, fields), pl.Float64))
    item: Any = pl.Float64
    if isinstance(original.inner, pl.Struct):
        item = pl.Struct({"label": original.inner.to_schema()["label"], "score": pl.Float64})
    return pl.Array(item, len(layout.classes)) if isinstance(original, pl.Array) else pl.List(item)
