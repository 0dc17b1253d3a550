"""The validation rules. They use only sums, minima and maxima, which merge across chunks."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import polars as pl

from frame_eval.checks import messages
from frame_eval.checks.messages import MAX_EXACT_INTEGER, WEIGHT_RANGE
from frame_eval.checks.requirements import InputRequirements, ScoreRange
from frame_eval.errors import EvalError
from frame_eval.formula.columns import PREDICTED
from frame_eval.formula.scoring import Scale, sigmoid
from frame_eval.formula.term import Rows, Term, any_of, apply, column, is_not_null
from frame_eval.reading import examples, inputs
from frame_eval.reading.inputs import folded, literal
from frame_eval.request.layout import Kind, Model
from frame_eval.request.request import Request
from frame_eval.request.source import Column

SUM_TOLERANCE = 0.05

# The table of the classes that the data holds, for the rules of `class_rules`.
CLASS_LABEL = column("class_key", Rows.CLASSES)
# The first in sorted order of the classes that differ from this one only in case or spaces.
FIRST_SPELLING = column("first_spelling", Rows.CLASSES)
IS_ACTUAL = column("is_actual", Rows.CLASSES, flag=True)


def is_predicted_by(model: int) -> Term:
    return column(f"is_predicted_by_{model}", Rows.CLASSES, flag=True)


@dataclass(frozen=True, eq=False)
class Labels:
    """Two labels for a message, which shows one where they are equal."""

    first: Term
    second: Term
    are_text: bool


@dataclass(frozen=True, eq=False)
class Rule:
    is_broken: Term
    # Takes the statistics as text, so that SQL can fill them in.
    message: Callable[..., str]
    statistics: Sequence[Term | Labels] = ()

    @property
    def shown(self) -> list[Term]:
        pairs = ((f.first, f.second) if isinstance(f, Labels) else (f,) for f in self.statistics)
        return [term for pair in pairs for term in pair]


class RowRules:
    """The rules for one model's rows, in the order in which they are checked."""

    def __init__(
        self, request: Request, model: Model, requirements: InputRequirements, kept: Term | None
    ) -> None:
        """With `kept`, only the rows where it holds are checked."""
        self._request, self._kept = request, kept
        # The label that is not positive, or null where the rows do not show it.
        self.negative_label: Term | None = None
        self.rules = list(self._rules(model, requirements))

    @classmethod
    def of_input(cls, request: Request, model: Model, requirements: InputRequirements) -> Self:
        """For an engine that checks the rows before it drops any."""
        return cls(request, model, requirements, examples.is_kept(request, [model]))

    def _rules(self, model: Model, requirements: InputRequirements) -> Iterator[Rule]:
        request, layout = self._request, self._request.layout
        if not request.drops_missing:
            yield from map(self._missing, examples.required_columns(request, [model]))
        checked = filter(self._is_checked, layout.two_valued(model))
        two_valued = [c for c in checked if c.dtype != pl.Boolean]
        for alike in [[c] for c in two_valued] if layout.kind is Kind.MULTILABEL else [two_valued]:
            yield from self._two_labels(alike)
        if layout.is_soft:
            yield self._within(layout.labels[0], 0, 1, messages.BAD_SHARE)
        if layout.relevant is not None:
            grades = layout.labels[0]
            yield self._within(grades, 0, WEIGHT_RANGE[1], messages.BAD_GRADE)
            if requirements.exponential_gain:
                yield self._within(grades, 0, messages.MAX_EXPONENTIAL_GRADE, messages.LARGE_GRADE)
        for amount in request.amounts.values():
            yield self._within(amount, -WEIGHT_RANGE[1], WEIGHT_RANGE[1], messages.BAD_AMOUNT)
        if request.weight is not None:
            yield from self._weights(request.weight)
        for score in () if layout.predicted else model.columns:
            yield from self._scores(score, model, requirements.ranges)
        if layout.is_graded:
            yield self._correctness(model.columns[0])
        for labels in filter(self._is_checked, examples.class_columns(request, model).values()):
            yield from self._classes(labels)
        if request.counts_invalid and layout.kind is Kind.SINGLE_LABEL and layout.names is not None:
            yield self._names_for_ids(model.columns[0], layout.names)
        if layout.takes_softmax(model):
            yield self._softmax(model)
        elif requirements.sum_to_one:
            yield self._sums(model, requirements.sum_to_one)

    def _is_checked(self, labels: Column) -> bool:
        return not self._request.counts_invalid or labels in self._request.layout.labels

    def _unmasked(self, values: Term, column: Column) -> Term:
        if self._request.has_pending_labels and column.dtype.is_float():
            return values.filter(~inputs.is_missing(column))
        if not self._request.masks_missing:
            return values
        return values.filter(~examples.is_masked(self._request, column))

    def _remedy(self, column: Column) -> str:
        """The hint to give when this column holds a value that is not a class."""
        layout = self._request.layout
        if column in layout.labels:
            return messages.IGNORE
        return messages.INVALID if layout.predicted and layout.kind is not Kind.MULTILABEL else ""

    def _count(self, condition: Term) -> Term:
        return (condition if self._kept is None else self._kept & condition).sum()

    def _min_max(self, values: Term) -> tuple[Term, Term]:
        kept = values if self._kept is None else values.filter(self._kept)
        return kept.min(), kept.max()

    def _missing(self, column: Column) -> Rule:
        rows = self._count(inputs.is_missing(column))
        message = messages.not_a_score if self._request.has_unretrieved else messages.missing
        layout, more = self._request.layout, ""
        is_output = any(column in model.columns for model in layout.models)
        if layout.kind is Kind.MULTILABEL and (is_output or column in layout.labels):
            more = messages.MASK
        elif is_output and layout.predicted and layout.labels:
            more = messages.INVALID
        elif is_output and self._request.outcomes:
            more = messages.UNSCORED
        if any(column in model.columns for model in layout.models if model.has_named_scores):
            more += messages.TOP_K
        return Rule(rows > 0, lambda count: message(column.name, count) + more, [rows])

    def _correctness(self, correct: Column) -> Rule:
        values = inputs.number(correct)
        low, high = self._min_max(values.filter((values != 0) & (values != 1)))
        message = partial(messages.not_right_or_wrong, correct.name)
        return Rule(is_not_null(low), message, [Labels(low, high, False)])

    def _two_labels(self, columns: list[Column]) -> Iterator[Rule]:
        """There are two labels at most if the least and the greatest negative one agree."""
        pos_label, extremes = self._request.pos_label, list[Term]()
        for labels in columns:
            name, label = labels.name, self._unmasked(inputs.label(labels), labels)
            is_text = inputs.holds_text(labels, pos_label)
            is_number = inputs.holds_numbers(labels, pos_label)
            may_be_grades = is_number and not self._request.layout.predicted
            more = (messages.GRADES if may_be_grades else "") + self._remedy(labels)
            too_many = partial(messages.too_many_labels, name, pos_label, more=more)
            extremes += self._min_max(label.filter(~examples.is_positive(labels, pos_label)))
            low, high = extremes[:2]
            if len(extremes) > 2:
                low, high = apply("least", *extremes), apply("greatest", *extremes)
            self.negative_label, is_broken = low, low != high
            if pos_label is None:
                is_broken |= (low != 0) & (low != -1)
            if is_number and not labels.dtype.is_integer():
                is_fraction = (low != low.floor()) | (high != high.floor())
                offenders = Labels(low, high, False)
                yield Rule(is_broken & is_fraction, partial(messages.continuous, name), [offenders])
            if labels.dtype == pl.Null and is_number:  # of unknown type, so it may hold text
                words = self._min_max(inputs.text(labels).filter(~is_not_null(label)))
                yield Rule(is_not_null(words[0]), too_many, [Labels(*words, True)])
            if is_text:
                for a, b in ((literal(pos_label), low), (literal(pos_label), high), (low, high)):
                    is_variant = (a != b) & (folded(a) == folded(b))
                    yield Rule(is_variant, partial(messages.spellings, name), [Labels(a, b, True)])
            yield Rule(is_broken, too_many, [Labels(low, high, is_text)])

    def _within(self, values: Column, least: float, greatest: float, reason: str) -> Rule:
        read = inputs.exact if values.dtype.is_integer() else inputs.number  # it saves a cast
        low, high = self._min_max(read(values))
        message = partial(messages.out_of_range, values.name, reason)
        return Rule((low < least) | (high > greatest), message, [low, high])

    def _weights(self, weight: Column) -> Iterator[Rule]:
        low, high = self._min_max(inputs.number(weight))
        if self._request.outcomes:
            counts = inputs.number(weight)
            is_bad = (counts < 0) | (counts != counts.floor()) | (counts > MAX_EXACT_INTEGER)
            example, _ = self._min_max(counts.filter(is_bad))
            yield Rule(
                self._count(is_bad) > 0, partial(messages.bad_outcome, weight.name), [example]
            )
            return
        yield Rule(low < 0, partial(messages.bad_weight, weight.name), [low])
        yield Rule(high == math.inf, partial(messages.bad_weight, weight.name), [high])
        if self._request.has_counts:
            counts = inputs.number(weight)
            is_bad = (counts != counts.floor()) | (counts > MAX_EXACT_INTEGER)
            example, _ = self._min_max(counts.filter(is_bad))
            yield Rule(self._count(is_bad) > 0, partial(messages.bad_count, weight.name), [example])
        is_extreme = (high > 0) & ((high < WEIGHT_RANGE[0]) | (high > WEIGHT_RANGE[1]))
        yield Rule(is_extreme, partial(messages.extreme_weight, weight.name), [high])

    def _scores(self, score: Column, model: Model, ranges: Sequence[ScoreRange]) -> Iterator[Rule]:
        if not (score.dtype.is_float() or score.dtype == pl.Boolean):
            # A column of unknown type is compared as floats, which round the limit + 1 down.
            limit = MAX_EXACT_INTEGER - 1 if score.dtype == pl.Null else MAX_EXACT_INTEGER
            low, high = self._min_max(inputs.exact(score))
            yield Rule(low < literal(-limit), partial(messages.inexact_integer, score.name), [low])
            yield Rule(high > literal(limit), partial(messages.inexact_integer, score.name), [high])
        values = self._unmasked(examples.raw_score(self._request, score), score)
        for allowed in ranges:
            if allowed.of_probabilities and model.scale is Scale.LOGITS:
                yield from self._sigmoids(score, model, allowed)
                continue
            least, greatest = (inputs.rounded_as(score, end) for end in (allowed.low, allowed.high))
            rows = self._count((values < least) | (values > greatest))
            message = partial(messages.out_of_range, score.name, allowed.reason)
            yield Rule(rows > 0, message, self._min_max(values))

    def _sigmoids(self, score: Column, model: Model, allowed: ScoreRange) -> Iterator[Rule]:
        if allowed.low <= 0 and allowed.high >= 1:
            return
        if self._request.layout.takes_softmax(model):
            raise EvalError("Bins of a softmax need edges from 0 to 1. Widen the outer edges.")
        values = sigmoid(self._unmasked(inputs.number(score), score))
        rows = self._count((values < allowed.low) | (values > allowed.high))
        message = partial(messages.out_of_range, f"sigmoid({score.name})", allowed.reason)
        yield Rule(rows > 0, message, self._min_max(values))

    def _softmax(self, model: Model) -> Rule:
        top = apply("greatest", *map(inputs.number, model.columns))
        rows = self._count(top.abs() == math.inf)
        return Rule(rows > 0, partial(messages.no_softmax, model.name), [rows])

    def _classes(self, labels: Column) -> Iterator[Rule]:
        classes, label = self._request.layout.classes, inputs.label(labels)
        is_unknown = is_not_null(label) if classes is None else ~inputs.is_a_class(labels)
        if self._request.has_pending_labels:
            is_unknown &= ~inputs.is_missing(labels)
        if labels.dtype.is_float() or labels.dtype.is_decimal():
            is_fraction = is_unknown & (inputs.number(labels) != inputs.number(labels).floor())
            offenders = Labels(*self._min_max(label.filter(is_fraction)), False)
            message = partial(messages.continuous, labels.name)
            yield Rule(self._count(is_fraction) > 0, message, [offenders])
        if classes is not None:
            unknown = inputs.text(labels).filter(is_unknown)
            offenders = Labels(*self._min_max(unknown), labels.is_text)
            is_mapped = self._request.layout.names is not None
            more = (messages.MAPPING if is_mapped else "") + self._remedy(labels)
            message = partial(messages.unknown_class, labels.name, classes, more=more)
            yield Rule(self._count(is_unknown) > 0, message, [offenders])

    def _names_for_ids(self, prediction: Column, names: pl.Series) -> Rule:
        """Refuse more class names than ids among the predictions. A few just count as invalid."""
        is_id = inputs.is_a_class(prediction)
        is_name = any_of(inputs.text(prediction) == literal(str(name)) for name in names)
        rows = self._count(is_name & ~is_id)
        message = partial(messages.names_for_ids, prediction.name)
        return Rule(rows > self._count(is_id), message, [rows])

    def _sums(self, model: Model, needed_by: str) -> Rule:
        total = apply("total", *map(inputs.number, model.columns))
        is_off = (total - 1).abs() > SUM_TOLERANCE + 1e-9
        rows, (example, _) = self._count(is_off), self._min_max(total.filter(is_off))
        message = partial(messages.not_summing_to_one, model.name, needed_by)
        return Rule(rows > 0, message, [rows, example])


def class_rules(request: Request) -> Iterator[Rule]:
    """The rules for classes that the call did not list, and so are read from the data."""
    layout = request.layout
    if layout.kind is Kind.BINARY or layout.classes is not None:
        return
    first, *_ = examples.class_columns(request, layout.models[0]).values()
    if first.is_text:
        is_variant = CLASS_LABEL != FIRST_SPELLING
        variant = CLASS_LABEL.filter(is_variant).min()
        offenders = Labels(FIRST_SPELLING.filter(CLASS_LABEL == variant).min(), variant, True)
        yield Rule(is_not_null(variant), partial(messages.spellings, first.name), [offenders])
    for label in layout.only or ():
        is_absent = ((CLASS_LABEL == literal(label)).sum() == 0) & (IS_ACTUAL.sum() > 0)
        yield Rule(is_absent, partial(messages.absent_class, first.name, label))
    predicts_labels = layout.predicted and not request.counts_invalid
    for model in range(len(layout.models)) if predicts_labels else ():
        sides = IS_ACTUAL, is_predicted_by(model)
        # With two classes in all, a model may simply be wrong every time.
        are_disjoint = ((sides[0] & sides[1]).sum() == 0) & ((sides[0] | sides[1]).sum() > 2)
        labels = [CLASS_LABEL.filter(side) for side in sides]
        both = [Labels(side.min(), side.max(), first.is_text) for side in labels]
        yield Rule(are_disjoint, partial(messages.two_vocabularies, first.name), both)


def class_sources(request: Request) -> Iterator[tuple[Column, Term | None, Term]]:
    """Where unlisted classes are read: a column, the rows that count, and the flag that it sets."""
    for number, model in enumerate(request.layout.models):
        for role, labels in examples.class_columns(request, model).items():
            if role is PREDICTED and request.counts_invalid:
                continue
            flag = is_predicted_by(number) if role is PREDICTED else IS_ACTUAL
            yield labels, examples.is_kept(request, [model]), flag
