"""The data checks: a few aggregates of the rows, and the rules that judge them.

The aggregates merge over groups, so they can ride along in a streaming group-by.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any

import polars as pl

from frame_eval import threads
from frame_eval.engines.local.cases import messages
from frame_eval.engines.local.cases.needs import ScoreRange
from frame_eval.engines.local.cases.values import (
    as_label,
    as_number,
    is_missing,
    is_positive,
    precision_of,
)
from frame_eval.errors import EvalError, listing
from frame_eval.formula.as_numpy import round_to
from frame_eval.request.layout import Kind, Model
from frame_eval.request.request import Request
from frame_eval.request.source import Column


@dataclass(frozen=True)
class Probe:
    op: str
    values: pl.Expr

    def of(self, values: pl.Expr) -> pl.Expr:
        aggregated: pl.Expr = getattr(values, self.op)()
        return aggregated


def _ends(values: pl.Expr) -> tuple[Probe, Probe]:
    return Probe("min", values), Probe("max", values)


def required_columns(request: Request, models: Iterable[Model]) -> list[Column]:
    """The columns in which a row must have a value."""
    optional = request.weight, request.layout.class_col, request.cluster, request.threshold
    columns = [*request.layout.labels, *(column for model in models for column in model.columns)]
    return [*columns, *(column for column in optional if isinstance(column, Column))]


def is_complete(request: Request, models: Iterable[Model]) -> pl.Expr:
    return ~pl.any_horizontal(map(is_missing, required_columns(request, models)))


class Audit:
    """The checks on one model's rows. With `kept`, other rows are not looked at."""

    def __init__(
        self,
        request: Request,
        model: Model,
        ranges: Sequence[ScoreRange],
        kept: pl.Expr | None = None,
    ) -> None:
        self.probes: list[Probe] = []
        self._rules: list[tuple[Callable[..., Any], slice]] = []
        self._kept = kept
        for column in [] if request.drops_missing else required_columns(request, [model]):
            self._add(partial(check_missing, column.name), Probe("sum", is_missing(column)))
        two_valued = request.layout.two_valued(model)
        if request.layout.kind is Kind.MULTILABEL:
            for column in two_valued:
                self._add_labels([column], request.pos_label)
        elif two_valued:
            self._add_labels(two_valued, request.pos_label)
        if (weight := request.weight) is not None:
            self._add(partial(check_weights, weight.name), *_ends(as_number(weight)))
        for column in [] if request.layout.predicted else model.columns:
            self._add_scores(column, ranges)

    def judge(self, found: Sequence[Any]) -> Any:
        """Raise for the first broken rule. Returns the negative label, if the rows show it."""
        verdicts = [rule(*found[place]) for rule, place in self._rules]
        return next((verdict for verdict in verdicts if verdict is not None), None)

    def run(self, frame: pl.DataFrame) -> Any:
        found = {str(i): probe.of(probe.values) for i, probe in enumerate(self.probes)}
        # Streaming keeps a long column's temporaries in cache, and costs a short one its start-up.
        is_long = frame.height > threads.CHUNK_ROWS
        result = (
            frame.lazy().select(**found).collect(engine="streaming")
            if is_long
            else frame.select(**found)
        )
        return self.judge(result.row(0) if found else ())

    def _add(self, rule: Callable[..., Any], *probes: Probe) -> None:
        start = len(self.probes)
        for probe in probes:
            kept = probe.values if self._kept is None else pl.when(self._kept).then(probe.values)
            self.probes.append(Probe(probe.op, kept))
        self._rules.append((rule, slice(start, len(self.probes))))

    def _add_labels(self, columns: list[Column], pos_label: Any) -> None:
        # Two labels at most means that the least and the greatest of the other labels agree.
        probed = [column for column in columns if column.dtype != pl.Boolean]
        others = [pl.when(~is_positive(c, pos_label)).then(as_label(c)) for c in probed]

        def rule(*ends: Any) -> Any:
            found = {c.name: ends[2 * i : 2 * i + 2] for i, c in enumerate(probed)}
            return check_labels(found, pos_label)

        self._add(rule, *(probe for values in others for probe in _ends(values)))

    def _add_scores(self, column: Column, ranges: Sequence[ScoreRange]) -> None:
        is_exact = column.dtype.is_integer() or column.dtype.is_decimal()
        values = column.expr if is_exact else as_number(column)

        def rule(low: Any, high: Any) -> None:
            if low is not None:
                if is_exact:
                    check_exact(column.name, low, high)
                check_ranges(column.name, low, high, ranges, precision_of(column))

        if ranges or is_exact:
            self._add(rule, *_ends(values))


def check_missing(column: str, rows: int | None) -> None:
    if rows:
        raise EvalError(messages.missing(column, f"{rows:,}"))


def check_labels(others: Mapping[str, Sequence[Any]], pos_label: Any) -> Any:
    """Judge the labels that are not positive in each column, and return the negative one."""
    seen: list[Any] = []
    for column, values in others.items():
        seen = list(dict.fromkeys([*seen, *(value for value in values if value is not None)]))
        check_spelling(column, [pos_label, *seen])
        if len(seen) > 1 or (pos_label is None and seen and seen[0] not in (0, -1)):
            check_discrete(column, seen)
            if pos_label is None:
                raise EvalError(messages.no_inferred_positive(column, listing(seen)))
            raise EvalError(messages.third_label(column, pos_label, listing(seen)))
    return seen[0] if seen else None


def check_discrete(column: str, labels: Iterable[Any]) -> None:
    if fractions := [x for x in labels if isinstance(x, float | Decimal) and x % 1 != 0]:
        raise EvalError(messages.continuous_labels(column, listing(fractions[:3])))


def check_spelling(column: str, labels: Iterable[Any]) -> None:
    first: dict[str, str] = {}
    for label in labels:
        if isinstance(label, str) and first.setdefault(label.strip().casefold(), label) != label:
            both = listing([first[label.strip().casefold()], label])
            raise EvalError(messages.several_spellings(column, both))


def check_weights(column: str, low: float | None, high: float | None) -> None:
    if low is None or high is None:
        return
    if low < 0 or high == math.inf:
        raise EvalError(messages.bad_weight(column, repr(low if low < 0 else high)))
    if high and not messages.WEIGHT_RANGE[0] <= high <= messages.WEIGHT_RANGE[1]:
        raise EvalError(messages.extreme_weight(column, repr(high)))


def check_exact(column: str, low: Any, high: Any) -> None:
    for value in (low, high):
        if abs(value) > messages.MAX_EXACT_INTEGER:
            raise EvalError(messages.inexact_integer(column, str(value)))


def check_ranges(
    column: str, low: Any, high: Any, ranges: Iterable[ScoreRange], precision: Any
) -> None:
    for allowed in ranges:
        least, greatest = round_to(precision, [allowed.low, allowed.high])
        if float(low) < least or float(high) > greatest:
            raise EvalError(messages.out_of_range(column, str(low), str(high), allowed.reason))
