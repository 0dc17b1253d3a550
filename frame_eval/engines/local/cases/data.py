"""A collected frame, ready to give each model's problems at each level of grouping."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from frame_eval.checks.needs import Needs
from frame_eval.engines.local.cases.classes import find_classes
from frame_eval.engines.local.cases.counts import counted_rows
from frame_eval.engines.local.cases.examples import Examples, read_examples
from frame_eval.engines.local.cases.groups import Groups
from frame_eval.engines.local.cases.levels import Levels
from frame_eval.engines.local.cases.lists import unpack
from frame_eval.engines.local.cases.problems import Problems
from frame_eval.engines.local.cases.tally import Tally
from frame_eval.engines.local.cases.thresholds import has_level, look_up
from frame_eval.errors import EvalError
from frame_eval.formula.columns import CLASS, ROW_THRESHOLD, threshold_of
from frame_eval.request.layout import Kind
from frame_eval.request.request import Request
from frame_eval.request.source import ONE_VALUE_A_ROW, Column
from frame_eval.request.threshold import Lookup


@dataclass(frozen=True, eq=False)
class Level:
    keys: frozenset[Column]
    groups: Groups


class Data:
    def __init__(
        self,
        frame: pl.DataFrame,
        request: Request,
        needs: Needs,
        *,
        tally: Tally | None = None,
        windows: bool = False,
        repeat: bool = False,
    ) -> None:
        """With `windows`, each row of the frame is a group, and holds its rows in lists.

        With `repeat`, a row is written out as many times as `fe.counts` says.
        """
        ids, groups = [key.id for key in request.keys.columns], None
        if windows:
            frame, groups = _unroll(frame.drop(ids), [frame[key] for key in ids])
        frame, origin = (frame, None) if tally else counted_rows(frame, request, repeat=repeat)
        if groups is None:
            groups = Groups.of([frame[key] for key in ids], frame.height)
        elif origin is not None:
            groups = groups.of_rows(origin)
        self.groups = groups
        self.frame, self.request = (frame, request) if tally else unpack(frame, request)
        self.classes = find_classes(self.frame, self.request)
        self._needs, self._tally = needs, tally
        lookup = request.threshold
        self._thresholds = lookup.read() if isinstance(lookup, Lookup) else None

    @cached_property
    def across(self) -> Levels:
        return Levels(self.frame, self.request.across)

    def examples(self, *models: int) -> list[Examples]:
        """The examples of these models, on the rows that they all have."""
        chosen = [self.request.layout.models[m] for m in models]
        if self._tally:
            return [self._tally.examples(self.frame, model) for model in chosen]
        return read_examples(self.frame, self.request, chosen, self.classes, self._needs)

    def levels(self) -> Iterator[Level]:
        keys = self.request.keys
        for level in keys.levels:
            yield Level(level, self.groups.coarsened([key in level for key in keys.columns]))

    def problems(self, examples: Examples, model: int, level: Level, every_class: bool) -> Problems:
        request, groups = self.request, level.groups
        classes = 1 if request.layout.kind is Kind.BINARY else len(self.classes)
        problems = Problems.of(examples, groups.codes, groups.count, classes, every_class)
        if (table := self._thresholds) is None:
            return problems
        name, keys = request.layout.models[model].name, request.keys
        if not keys.has_subtotals:
            found = look_up(table, name, keys, level.keys, groups, problems, self.classes)
            return replace(problems, thresholds=found)
        # A subtotal that the table has no row for judges each case as its own group does.
        if not has_level(table, keys, level.keys):
            level = Level(frozenset(keys.columns), self.groups)
        own = Problems.of(examples, level.groups.codes, level.groups.count, classes, every_class)
        found = look_up(table, name, keys, level.keys, level.groups, own, self.classes)
        if request.layout.kind in (Kind.MULTILABEL, Kind.SINGLE_LABEL):
            for k, values in enumerate(found.reshape(-1, classes).T):
                examples = examples.with_column(threshold_of(k), values[own.group])
        else:
            examples = examples.with_column(
                ROW_THRESHOLD, found[own.slot_of(CLASS, own.calculator([]))]
            )
        return replace(problems, examples=examples)


def _unroll(lists: pl.DataFrame, keys: Sequence[pl.Series]) -> tuple[pl.DataFrame, Groups]:
    sizes, *others = (values.list.len().to_numpy().astype(np.int64) for values in lists)
    if any((other != sizes).any() for other in others):
        raise EvalError(ONE_VALUE_A_ROW)
    return lists.filter(sizes > 0).explode(lists.columns), Groups.of_windows(keys, sizes)
