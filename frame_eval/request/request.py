"""The `Request`: the arguments that every method shares, parsed and checked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import polars as pl

from frame_eval.errors import EvalError, number, one_of
from frame_eval.formula.binary import DEFAULT_THRESHOLD, Binary, Grading
from frame_eval.formula.classes import Binarization, Classes, per_class, per_group
from frame_eval.formula.columns import GROUP_THRESHOLD, ROW_THRESHOLD
from frame_eval.formula.term import Term, as_term
from frame_eval.request.classes import parse_only
from frame_eval.request.keys import Across, Keys, distinct_keys
from frame_eval.request.labels import (
    can_hold,
    check_pos_label,
    holds_labels,
    item_dtype,
    plain,
    shared_dtype,
)
from frame_eval.request.layout import Kind, Layout, parse_layout
from frame_eval.request.outcomes import OutcomeColumns
from frame_eval.request.source import (
    Column,
    Source,
    as_list,
    holding,
    is_number,
    one_column,
    require_numbers,
)
from frame_eval.request.threshold import Lookup, PerModel, Threshold, parse_threshold
from frame_eval.request.wrappers import Counts, Folds, Outcomes, no_intervals


@dataclass(frozen=True, eq=False)
class Request:
    layout: Layout
    keys: Keys
    weight: Column | None
    cluster: Column | None
    # None leaves it to be inferred.
    pos_label: Any
    drops_missing: bool
    prevalence: float | None
    threshold: Threshold
    # None for a row per class, and for a binary frame.
    average: str | None
    # False for a binary problem, and for predicted labels that may turn out to be binary.
    declares_classes: bool
    # The columns whose values make slices.
    over: tuple[Column, ...] = ()
    # Whether the weights count identical rows.
    has_counts: bool = False
    # The column over whose values each metric is averaged.
    per: Column | None = None
    # With `fe.folds`, `per` is the fold, and `repeat` is its other column.
    folds: Folds | None = None
    repeat: Column | None = None
    # Whether a missing score is a row that was never retrieved.
    has_unretrieved: bool = False
    # Rows with these labels are dropped. With missing="mask", only that class of the row is.
    ignored: tuple[Any, ...] = ()
    # Whether a prediction that is null or no class counts as wrong.
    counts_invalid: bool = False
    # Whether a missing label or score drops only its own class of a multilabel example.
    masks_missing: bool = False
    # With `fe.outcomes`, the engine splits each row in two, and `weight` holds their counts.
    outcomes: OutcomeColumns | None = None
    # Whether a missing label is one that has not arrived yet, as in a summary.
    has_pending_labels: bool = False
    # The columns that the call's metrics name, by their terms.
    amounts: Mapping[Term, Column] = field(default_factory=dict, kw_only=True)
    across: Across = field(default_factory=Across, kw_only=True)

    @classmethod
    def parse(
        cls,
        source: Source,
        label: Any,
        score: Any,
        options: Mapping[str, Any],
        *,
        any_classes: bool = False,
    ) -> Self:
        averages = ["auto", "macro", "weighted", "micro", "samples", None]
        average = one_of("average", options.get("average", "auto"), averages)
        policies = ["raise", "drop", "mask", "unretrieved"]
        missing = one_of("missing", options.get("missing", "raise"), policies)
        is_counted = isinstance(label, Outcomes)
        outcomes = OutcomeColumns.parse(source, label, options) if is_counted else None
        layout = parse_layout(source, label, score, options, any_classes)
        if outcomes and layout.kind is Kind.SINGLE_LABEL and not layout.predicted:
            raise EvalError("fe.outcomes takes one score a row. For classes, pass class_col=.")
        _check_options_fit_kind(layout, options)
        _check_options_fit_labels(layout, options)
        only = parse_only(options.get("only"), layout)
        layout = replace(layout, only=only, is_ordered=options.get("classes") is not None)
        if missing == "mask" and layout.kind not in (Kind.MULTILABEL, Kind.LONG):
            raise EvalError(
                'missing="mask" leaves out one class of a multilabel example. With one label an'
                ' example, pass missing="drop".'
            )
        if not layout.labels:
            average = None
        pos_label = plain(options.get("pos_label"))
        for column in layout.two_valued():
            first = layout.labels[0] if layout.labels else column
            if layout.predicted and pos_label is None and is_number(first.dtype):
                shared_dtype(source, [first, column])
            check_pos_label(source, column, pos_label)
        keys = Keys.parse(source, options.get("by"))
        weights = options.get("weight")
        folds = options["per"] if isinstance(options.get("per"), Folds) else None
        references = {
            "weight": weights.reference if isinstance(weights, Counts) else weights,
            "cluster": options.get("cluster"),
            "per": folds.fold if folds else options.get("per"),
            "repeat": folds and folds.repeat,
        }
        weight, cluster, per, repeat = (
            None if r is None else one_column(source, k, r) for k, r in references.items()
        )
        if per is not None and cluster is not None:
            raise EvalError("per already makes its values the units of an interval. Drop cluster.")
        over = as_list(source, options.get("over"))
        weight = weight and require_numbers(source, "weight", weight)
        if (prevalence := options.get("prevalence")) is not None:
            prevalence = number("prevalence", prevalence, 0, 1, ends=False)
        is_binary = layout.kind is Kind.BINARY
        is_default = layout.classes is None and not only and average == "auto"
        may_be_binary = layout.predicted and layout.kind is Kind.SINGLE_LABEL and is_default
        return cls(
            layout=layout,
            keys=keys,
            weight=outcomes.rows if outcomes else weight,
            outcomes=outcomes,
            cluster=cluster,
            pos_label=pos_label,
            drops_missing=missing == "drop" or (missing == "mask" and layout.kind is Kind.LONG),
            prevalence=prevalence,
            threshold=parse_threshold(source, options.get("threshold"), layout, keys),
            average=None if is_binary else "macro" if average == "auto" else average,
            declares_classes=not (is_binary or may_be_binary),
            over=distinct_keys([c for item in over for c in source.columns(item)]),
            has_counts=is_counted or (isinstance(weights, Counts) and weight is not None),
            per=per,
            folds=folds,
            repeat=repeat,
            has_unretrieved=missing == "unretrieved",
            ignored=_parse_ignore(source, layout, options),
            counts_invalid=_counts_invalid(layout, options),
            masks_missing=missing == "mask" and layout.kind is Kind.MULTILABEL,
            across=Across.parse(source, options, keys),
        )

    def with_amounts(self, source: Source, references: Mapping[Term, Any]) -> Self:
        """The request, which now also reads and checks these columns, and gives them to cases."""
        columns = {term: one_column(source, "amount", r) for term, r in references.items()}
        numeric = {term: require_numbers(source, "amount", c) for term, c in columns.items()}
        return replace(self, amounts=numeric) if numeric else self

    @cached_property
    def binary(self) -> Binary:
        """The binary problem, for formulas."""
        return Binary(
            weighted=self.weight is not None or self.layout.is_soft,
            prevalence=self.prevalence,
            threshold=self._threshold_term,
            may_lack_threshold=isinstance(self.threshold, Lookup),
            are_counts=self.has_counts or (self.layout.is_soft and self.weight is None),
            soft=self.layout.is_soft,
            scoring=self.layout.scoring,
            has_unretrieved=self.has_unretrieved,
            graded=self._grading,
        )

    @property
    def classes(self) -> Classes:
        """The classes, for formulas. A binary frame has one."""
        layout = self.layout
        is_single = layout.kind is Kind.SINGLE_LABEL
        return Classes(self.binary, is_single, layout.only is not None, self.counts_invalid)

    @property
    def counts_rows(self) -> bool:
        """Whether the four cells are whole counts rather than sums of weights."""
        return not (self.binary.is_sampled or self.layout.is_soft) and self.prevalence is None

    @property
    def drops_rows(self) -> bool:
        return self.drops_missing or (bool(self.ignored) and not self.masks_missing)

    @property
    def is_plain(self) -> bool:
        """Whether each row is an independent draw of equal weight."""
        return not self.binary.is_sampled and self.cluster is None

    @property
    def unit_column(self) -> Column | None:
        """The column that tells which rows form one unit."""
        return self.per or self.cluster

    def row_count(self, *, dropped: bool = False) -> Term:
        # A soft label splits each kept row into two cases, but not a dropped row.
        rows = Binary(self.has_counts, are_counts=True) if dropped else self.binary
        return self.over_rows(rows.row_count(), dropped=dropped)

    def masked_cells(self) -> Term:
        """For each class, the number of examples in which it is masked."""
        rows = self.binary.row_count()
        return per_group(rows, Binarization.EXAMPLES) - per_class(rows)

    def over_rows(self, total: Term, *, dropped: bool = False) -> Term:
        """A total in which each row of the frame counts once, however many classes it has."""
        has_rows_per_class = self.layout.kind in (Kind.BINARY, Kind.LONG) or self.masks_missing
        if has_rows_per_class and self.average is None:
            return per_class(total, Binarization.DROPPED if dropped else Binarization.ONE_VS_REST)
        return per_group(total, Binarization.DROPPED if dropped else Binarization.EXAMPLES)

    @property
    def _grading(self) -> Grading:
        if (relevant := self.layout.relevant) is None:
            return None
        return "positives" if relevant <= 1 and self.layout.labels[0].dtype.is_integer() else "all"

    @property
    def _threshold_term(self) -> Term:
        if isinstance(self.threshold, Lookup):
            # The cases of a subtotal may each have the threshold of their own group.
            return ROW_THRESHOLD if self.keys.has_subtotals else GROUP_THRESHOLD
        if isinstance(self.threshold, Column | PerModel):
            return ROW_THRESHOLD
        if self.threshold is not None:
            return as_term(self.threshold)
        # A predicted label is read as a score of 0 or 1, which the default threshold separates.
        return self.layout.scoring.if_logits(0, DEFAULT_THRESHOLD)


def _check_options_fit_kind(layout: Layout, options: Mapping[str, Any]) -> None:
    if layout.predicted and options.get("missing") == "unretrieved":
        raise EvalError('missing="unretrieved" is for scores, and prediction holds labels.')
    if layout.kind is Kind.BINARY:
        for name in ("classes", "average"):
            value = options.get(name)
            if value is not None and not (isinstance(value, str) and value == "auto"):
                raise EvalError(
                    f"{name} needs several classes, and score is one column. Give a mapping from"
                    " class to column, a list column, or class_col."
                )
    elif options.get("average") == "samples" and layout.kind is not Kind.MULTILABEL:
        raise EvalError(
            'average="samples" needs a row for each example, with several labels. For long rows,'
            ' pass the example as per=, with average="micro". For one label, ask for accuracy.'
        )
    elif options.get("prevalence") is not None:
        raise EvalError("prevalence restates a binary result, and this call has several classes.")
    elif layout.kind is Kind.SINGLE_LABEL and options.get("pos_label") is not None:
        raise EvalError("pos_label is for two classes. Here each class is positive in its turn.")


def _check_options_fit_labels(layout: Layout, options: Mapping[str, Any]) -> None:
    if layout.is_soft and options.get("ci") is not None:
        raise no_intervals("ci")
    if layout.relevant and (options.get("pos_label") is not None or layout.predicted):
        raise EvalError(
            "fe.graded is for scores, and its relevant= says which grades are positive. Leave"
            " pos_label and prediction out."
        )
    names_labels = layout.predicted or (layout.labels and not layout.is_soft)
    if not names_labels and options.get("pos_label") is not None:
        raise EvalError("pos_label names one of the labels, and there are none. Leave it out.")
    if not layout.labels and options.get("prevalence") is not None:
        raise EvalError("prevalence reweights the two classes, and label=None has none.")
    if not layout.labels and options.get("average", "auto") not in ("auto", None):
        raise EvalError(
            "An average is over the classes among the labels, and label=None has none. Leave"
            " average out, for a row per class."
        )


def _parse_ignore(source: Source, layout: Layout, options: Mapping[str, Any]) -> tuple[Any, ...]:
    if (ignore := options.get("ignore")) is None:
        return ()
    is_several = isinstance(ignore, Iterable) and not isinstance(ignore, str)
    ignored = tuple(map(plain, ignore if is_several else [ignore]))
    if not layout.labels:
        raise EvalError("ignore names labels, and this call has none. Filter the frame instead.")
    for column in layout.labels:
        if holds_labels(column, layout.classes):
            raise EvalError(
                f"ignore leaves out a row by its label, and {column.name!r} lists several. For a"
                " label of each token, explode the columns first."
            )
        dtype = item_dtype(column) if column.is_packed else column.dtype
        for label in ignored:
            if label is None or label != label:
                raise EvalError('ignore takes labels. For null or NaN, pass missing="drop".')
            if not can_hold(pl.String() if column.is_text else dtype, label):
                raise EvalError(
                    f"ignore={label!r} is not a possible label: {holding(source, column)}."
                )
    if (pos_label := options.get("pos_label")) in ignored:
        raise EvalError(f"{pos_label!r} is both pos_label and in ignore, which leaves no positive.")
    return ignored


def _counts_invalid(layout: Layout, options: Mapping[str, Any]) -> bool:
    if one_of("invalid", options.get("invalid", "raise"), ["raise", "wrong"]) == "raise":
        return False
    if layout.is_graded:
        raise EvalError('invalid="wrong" is for prediction=. In correct=, fill nulls with False.')
    if not layout.predicted or not layout.labels or layout.is_soft:
        raise EvalError('invalid="wrong" needs prediction=, and a label to compare it with.')
    if layout.kind is Kind.MULTILABEL:
        raise EvalError(
            'invalid="wrong" takes one prediction a row. With several labels, fill an invalid'
            ' prediction with no label, or leave it out with missing="mask".'
        )
    return True
