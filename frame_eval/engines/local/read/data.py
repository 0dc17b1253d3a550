"""The rows of one call, ready to give each model's problems in each grouping set."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from frame_eval.engines.local.codes import Groups
from frame_eval.engines.local.problems import Problems
from frame_eval.engines.local.read.classes import find_classes
from frame_eval.engines.local.read.columns import Input, Selection
from frame_eval.engines.local.read.examples import Examples, has_column_per_class
from frame_eval.engines.local.read.levels import Levels
from frame_eval.engines.local.read.lists import Unpacker
from frame_eval.engines.local.read.saved import has_grouping_set, look_up
from frame_eval.errors import EvalError
from frame_eval.formula.columns import CLASS, ROW_THRESHOLD, threshold_of
from frame_eval.formula.operations import Array
from frame_eval.reading.examples import is_absent, outcome_counts
from frame_eval.request.layout import Kind
from frame_eval.request.outcomes import OUTCOME
from frame_eval.request.request import Request
from frame_eval.request.source import ONE_VALUE_A_ROW, Column
from frame_eval.request.threshold import Lookup

# Up to this many, counted rows are written out, so a seed draws as it would from the rows
# themselves. Past it, the bootstrap draws the counts.
MAX_REPEATED_ROWS = 50_000_000


class GroupingSet(NamedTuple):
    keys: frozenset[Column]
    groups: Groups


class Preparation:
    """What is done to the rows before any model is read from them."""

    def __init__(self, request: Request, *, repeats_rows: bool = False) -> None:
        """With `repeats_rows`, a row is written out as many times as `fe.counts` says."""
        unpacker, absent, self._repeats_rows = Unpacker(request), is_absent(request), repeats_rows
        self.request = unpacker.request
        self.unpacker = None if self.request is request else unpacker
        # None where they must be read from the rows.
        self.classes = request.layout.class_names
        if request.layout.kind is Kind.BINARY:
            self.classes = pl.Series()
        self._absent = None if absent is None else Selection([absent])
        self._halves = Selection(outcome_counts(request.outcomes) if request.outcomes else ())

    def split_outcomes(self, rows: Input) -> tuple[Input, Array | None]:
        """With `fe.outcomes`, each row as a positive and a negative one, and where each stood."""
        if (outcomes := self.request.outcomes) is None:
            return rows, None
        halves = self._halves.arrays(rows)
        counts = np.column_stack([halves[t] for t in outcome_counts(outcomes)]).astype(float)
        origin = np.arange(rows.height).repeat(2)
        added = {OUTCOME.id: np.tile([True, False], rows.height), outcomes.rows.id: counts.ravel()}
        frame = rows.take(origin).frame().with_columns(pl.DataFrame(added))
        return Input(frame.to_dict(), rows.keys), origin

    def counted_rows(self, rows: Input) -> tuple[Input, Array | None]:
        """The rows without those that are counted no times, and where each stood before."""
        if self._absent is None or (weight := self.request.weight) is None:
            return rows, None
        (is_absent,) = self._absent.arrays(rows).values()
        if not (self._repeats_rows or is_absent.any()):
            return rows, None
        copies = (~is_absent).astype(np.int64)
        if self._repeats_rows:
            counts = rows[weight].cast(pl.Float64).to_numpy()
            # A count that is no whole number stays as it is, for the rules to refuse.
            is_whole = (counts > 0) & (counts < np.inf) & (counts == np.floor(counts))
            if counts[is_whole].sum() <= MAX_REPEATED_ROWS:
                copies[is_whole] = counts[is_whole]
                once = pl.when(pl.Series(is_whole)).then(pl.lit(1).cast(weight.dtype))
                frame = rows.frame().with_columns(once.otherwise(weight.expr).alias(weight.id))
                rows = Input(frame.to_dict(), rows.keys)
        origin = np.repeat(np.arange(rows.height), copies)
        return rows.take(origin), origin


class Data:
    def __init__(self, preparation: Preparation, rows: Input, groups: Groups | None = None) -> None:
        """`groups` are those that a host has formed. Otherwise the request's keys make them."""
        self.request = request = preparation.request
        rows, origin = preparation.split_outcomes(rows)
        if groups is not None and origin is not None:
            groups = groups.of_rows(origin)
        rows, origin = preparation.counted_rows(rows)
        if groups is None:
            groups = Groups.of([rows[key] for key in request.keys.columns], rows.height)
        elif origin is not None:
            groups = groups.of_rows(origin)
        self.rows = preparation.unpacker.unpack(rows) if preparation.unpacker else rows
        self.groups, listed, threshold = groups, preparation.classes, request.threshold
        self.classes = find_classes(self.rows, request) if listed is None else listed
        self._thresholds = threshold.read() if isinstance(threshold, Lookup) else None

    @cached_property
    def across(self) -> Levels:
        return Levels(self.rows, self.request.across)

    def grouping_sets(self) -> Iterator[GroupingSet]:
        keys = self.request.keys
        for kept in keys.grouping_sets:
            yield GroupingSet(kept, self.groups.coarsened([key in kept for key in keys.columns]))

    def key_values(self, groups: Groups) -> list[pl.Series]:
        return list(map(self.rows.decoded, self.request.keys.columns, groups.keys))

    def problems(self, examples: Examples, grouping: GroupingSet, every_class: bool) -> Problems:
        layout, keys = examples.layout, self.request.keys
        classes = 1 if layout.kind is Kind.BINARY else len(self.classes)
        groups = grouping.groups
        problems = own = Problems.of(examples, groups.codes, groups.count, classes, every_class)
        if (table := self._thresholds) is None:
            return problems
        # A subtotal that the table has no row for judges each case as its own group does.
        if keys.has_subtotals and not has_grouping_set(table, keys, grouping.keys):
            grouping = GroupingSet(frozenset(keys.columns), self.groups)
            own = Problems.of(examples, self.groups.codes, self.groups.count, classes, every_class)
        name, values = layout.models[0].name, self.key_values(grouping.groups)
        thresholds = look_up(table, name, keys, grouping.keys, values, own, self.classes)
        if not keys.has_subtotals:
            return replace(problems, thresholds=thresholds)
        if not has_column_per_class(layout):
            return problems.with_column(ROW_THRESHOLD, thresholds[own.slot_of(CLASS)])
        for k, of_class in enumerate(thresholds.reshape(-1, classes).T):
            problems = problems.with_column(threshold_of(k), of_class[own.group])
        return problems


def unroll(windows: pl.DataFrame, keys: Sequence[Column]) -> tuple[Input, Groups]:
    """The rows and groups of a frame in which each row is a group, and holds its rows in lists."""
    lists = windows.drop([key.id for key in keys])
    sizes, *others = (values.list.len().to_numpy().astype(np.int64) for values in lists)
    if any((other != sizes).any() for other in others):
        raise EvalError(ONE_VALUE_A_ROW)
    groups = Groups.of_windows([windows[key.id] for key in keys], sizes)
    return Input(lists.filter(sizes > 0).explode(lists.columns).to_dict()), groups
