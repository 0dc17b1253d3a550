"""`fit_calibration`: each group's map from scores to probabilities, as a plain table."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from frame_eval.checks.requirements import InputRequirements, probabilities_for
from frame_eval.engines.local.facade import (
    Examples,
    GroupIds,
    Problems,
    Table,
    evaluate,
    maximise,
    tabulate,
)
from frame_eval.errors import EvalError, one_of, whole_number
from frame_eval.formula.classes import Binarization, per_class
from frame_eval.formula.columns import ACTUAL, ISOTONIC_BLOCK, LABEL, WEIGHT, score_of
from frame_eval.formula.logistic import LEAST_GAP, LEAST_PROBABILITY, classes_meet, coefficients
from frame_eval.formula.operations import Array
from frame_eval.formula.scoring import LARGEST_EXPONENT, Scale
from frame_eval.formula.term import Term, aggregate, least
from frame_eval.queries.query import Output, Query
from frame_eval.queries.shapes import Procedure
from frame_eval.request.layout import Kind
from frame_eval.request.request import Request
from frame_eval.request.saved import FIT_COLUMNS, is_cut_short, logits_too_large


def fit_calibration(request: Request, method: str, min_class_count: int) -> Query:
    one_of("method", method, list(FIT_COLUMNS))
    is_softmax = request.layout.kind is Kind.SINGLE_LABEL
    if is_softmax and method != "temperature":
        raise EvalError(
            f'With one label an example, the method is "temperature", not {method!r}. To fit each'
            " class against the rest, give label as a mapping per class."
        )
    fit = _Fit(request, method, whole_number("min_class_count", min_class_count, 0))
    outputs = [Output("method", pl.String), Output("n", pl.Int64)]
    outputs += [Output(name, pl.Float64) for name in FIT_COLUMNS[method]]
    ranges = () if method == "isotonic" else (probabilities_for(f"method={method!r}"),)
    requirements = InputRequirements(ranges, "fit_calibration" if is_softmax else None)
    shape = Procedure("fit_calibration", fit.find, reads_counts=True)
    return Query(request, shape, outputs, requirements, by_class=not is_softmax, every_class=False)


@dataclass(frozen=True, eq=False)
class _Fit:
    request: Request
    method: str
    min_class_count: int

    def find(self, problems: Problems, *_: object) -> Table:
        if self.request.layout.kind is Kind.SINGLE_LABEL:
            slots, *values = self._temperature(problems)
        else:
            slots, *values = (self._knots if self.method == "isotonic" else self._line)(problems)
        columns = dict(zip(["n", *FIT_COLUMNS[self.method]], values, strict=True))
        return slots, {"method": pl.repeat(self.method, len(slots), eager=True), **columns}

    def _rows_of(self, label: Term) -> Term:
        """The number of rows with this label, without those of zero weight."""
        p = self.request.binary
        return p.rows.total(label * (WEIGHT > 0) if p.is_sampled else label)

    @property
    def _is_large(self) -> Term:
        return least(self._rows_of(LABEL), self._rows_of(~LABEL)) >= self.min_class_count

    def _line(self, problems: Problems) -> list[Array]:
        p = self.request.binary
        line = (value.filter(self._is_large) for value in coefficients(p, self.method))
        s = p.sweep()
        finite = s.threshold.filter((s.threshold.abs() < math.inf) & (s.pos + s.neg > 0))
        terms = p.row_count(), *line, finite.min(), finite.max()
        n, intercept, slope, *ends = evaluate(problems, [*map(per_class, terms)])
        if is_cut_short(intercept, slope, np.stack(ends)).any():
            raise EvalError(logits_too_large(problems.examples.layout.models[0].name))
        return [np.arange(problems.slots), n, intercept, slope]

    def _temperature(self, problems: Problems) -> list[Array]:
        # As with two classes, `min_class_count` applies to the rows outside the majority class.
        rows = per_class(self._rows_of(LABEL), Binarization.CHOICES)
        is_large = rows.sum() - rows.max() >= self.min_class_count
        n, has_rows = evaluate(problems, [self.request.row_count(), is_large])
        slope = _fit_temperature(problems, has_rows > 0)
        return [np.arange(problems.groups), n, np.where(np.isnan(slope), np.nan, 0), slope]

    def _knots(self, problems: Problems) -> list[Array]:
        """Both ends of each isotonic block, by rising score. A slot with no fit has one null."""
        p = self.request.binary
        s = p.sweep()
        score = s.scoring.own(s.scoring.probability(s.threshold))
        sums = [aggregate("sum", term, ISOTONIC_BLOCK) for term in (s.pos, s.pos + s.neg)]
        ends = [aggregate(op, score, ISOTONIC_BLOCK) for op in ("min", "max")]
        has_fit = self._is_large & classes_meet(s) & (sums[1] > 0)
        slots, blocks = tabulate(problems, [*sums, *ends], has_fit)
        knots = _knots_of(problems.examples.layout.models[0].name, slots, *blocks)
        unfitted = np.setdiff1d(np.arange(problems.slots), slots)
        nulls = np.full(len(unfitted), np.nan)
        slots, *knots = map(np.concatenate, zip(knots, (unfitted, nulls, nulls), strict=True))
        (n,) = evaluate(problems, [per_class(p.row_count())])
        return [slots, n[slots], *knots]


def _knots_of(
    model: str, slots: Array, pos: Array, weight: Array, low: Array, high: Array
) -> list[Array]:
    order = np.lexsort((high, low, slots))
    slots, pos, weight, low, high = (values[order] for values in (slots, pos, weight, low, high))
    # Two logits can round to one probability. Their blocks are pooled if the logits are close.
    is_first = np.diff(slots, prepend=-1) != 0
    is_first[1:] |= low[1:] > high[:-1]
    if (~is_first & ((low > 1 - 1e-12) | (low < 1e-300))).any():
        raise EvalError(
            f"The logits {model!r} are so large that their sigmoids tie. Isotonic regression takes"
            " any score, so pass them without fe.logits, both to fit and to calibrate."
        )
    starts = np.flatnonzero(is_first)
    rate = np.add.reduceat(pos, starts) / np.add.reduceat(weight, starts)
    scores = np.stack([low[starts], np.maximum.reduceat(high, starts)], axis=1)
    is_knot = np.stack([np.ones(len(starts), bool), scores[:, 0] < scores[:, 1]], axis=1)
    block, _ = np.nonzero(is_knot)
    return [slots[starts][block], scores[is_knot], rate.clip(0, 1)[block]]


def logits_of(examples: Examples) -> Array:
    """The logits, as classes by examples, shifted so that each example's greatest is 0."""
    (model,) = examples.layout.models
    scores = np.array([examples.columns[score_of(k)] for k in range(len(model.columns))], float)
    if model.scale is not Scale.LOGITS:
        np.log(scores.clip(LEAST_PROBABILITY, out=scores), out=scores)
    scores -= scores.max(axis=0)
    return scores


def least_finite_logit(logits: Array) -> Array:
    """Each example's least finite logit."""
    return np.asarray(logits.min(axis=0, where=np.isfinite(logits), initial=0))


def _fit_temperature(problems: Problems, is_large: Array) -> Array:
    """Each group's 1 / T, or NaN if it has no finite positive optimum, as with no errors."""
    columns, margins = problems.examples.columns, logits_of(problems.examples)
    weight = columns.get(WEIGHT, np.ones(len(problems.group)))
    truth = np.take_along_axis(margins, columns[ACTUAL][None], axis=0)
    lowest = least_finite_logit(margins)
    margins.clip(-LARGEST_EXPONENT, out=margins)
    margins -= truth.clip(-LARGEST_EXPONENT)
    margins[:, weight == 0] = 0
    likelihood = _Softmax(margins, weight, GroupIds(problems.group, problems.groups))
    low, high = likelihood.group_range
    has_fit = is_large & (low < -LEAST_GAP) & (high > LEAST_GAP)
    slopes = np.full(problems.groups, np.nan)
    fitted = likelihood if has_fit.all() else likelihood.of_groups(has_fit)
    slopes[has_fit] = maximise(fitted, np.zeros((1, fitted.groups.count)))[0]
    # The clip is harmless if the classes that it moves are wrong, and keep no probability.
    is_cut = is_cut_short(0, slopes[problems.group], lowest) & (slopes > 0)[problems.group]
    is_cut |= np.isfinite(truth[0]) & (truth[0] < -LARGEST_EXPONENT)
    if (is_cut & (weight > 0) & has_fit[problems.group]).any():
        raise EvalError(logits_too_large(problems.examples.layout.models[0].name))
    return np.where(slopes >= 0, slopes, np.nan)  # a negative one would flip every prediction


@dataclass(frozen=True, eq=False)
class _Softmax:
    """The softmax log-likelihood as a function of 1 / T, for `maximise`."""

    # How far each class's logit lies above that of the true class.
    margins: Array
    weight: Array
    groups: GroupIds

    @cached_property
    def _range(self) -> tuple[Array, Array]:
        return self.margins.min(axis=0), self.margins.max(axis=0)

    @cached_property
    def group_range(self) -> tuple[Array, Array]:
        return self.groups.reduce("min", self._range[0]), self.groups.reduce("max", self._range[1])

    def of_groups(self, kept: Array) -> "_Softmax":
        rows = kept[self.groups.group]
        groups = GroupIds((kept.cumsum() - 1)[self.groups.group[rows]], int(kept.sum()))
        return _Softmax(self.margins[:, rows], self.weight[rows], groups)

    def step_size(self, step: Array) -> Array:
        return np.asarray(np.abs(step[0]) * (self.group_range[1] - self.group_range[0]))

    def newton(self, parameters: Array) -> tuple[Array, Array]:
        slope = self.groups.broadcast(parameters[0])
        top = np.maximum(slope * self._range[0], slope * self._range[1])
        total, mean, square = np.zeros((3, len(slope)))
        for margin in self.margins:
            odds = np.exp(slope * margin - top)
            total += odds
            odds *= margin
            mean += odds
            square += odds * margin
        mean /= total
        gradient = -self.groups.reduce("sum", self.weight * mean)
        curvature = self.groups.reduce("sum", self.weight * (square / total - mean * mean))
        return gradient[None], (gradient / curvature)[None]
