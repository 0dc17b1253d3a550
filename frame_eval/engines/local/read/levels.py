"""The levels of `across`: which rows each holds, and which are the reference."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from frame_eval.engines.local.codes import Groups, compact, pair_codes
from frame_eval.engines.local.problems import Problems
from frame_eval.engines.local.read.columns import Input
from frame_eval.engines.local.read.saved import match_key
from frame_eval.errors import EvalError, listing
from frame_eval.formula.operations import Array
from frame_eval.request.keys import Across, shown


class Levels:
    """The levels of the whole frame."""

    def __init__(self, rows: Input, across: Across) -> None:
        self.groups = Groups.of([rows[column] for column in across.columns], rows.height)
        self._rows, self._across = rows, across

    def split(self, problems: Problems) -> "Split":
        return Split.of(problems, self.groups.codes, self.groups.count)

    @cached_property
    def is_reference(self) -> Array:
        is_reference = np.zeros(self.groups.count, bool)
        for level in self._across.reference or ():
            matches = np.all(list(map(_equals, self._values, level)), axis=0)
            if not matches.any():
                every = map(shown, zip(*self._values, strict=True))
                known = (str(v) if isinstance(v, date) else v for v in every)
                raise EvalError(self._across.unknown_level(level, listing(known, 20) or "none"))
            is_reference |= matches
        return is_reference

    @cached_property
    def names(self) -> pl.Series:
        """Each level as text, as SQL would write it."""
        parts = map(_as_text, self._values)
        return pl.select(pl.concat_str([p.fill_null("null") for p in parts], separator=", "))[:, 0]

    @cached_property
    def _values(self) -> list[pl.Series]:
        pairs = zip(self._across.columns, self.groups.keys, strict=True)
        return [self._rows.decoded(column, codes).alias("") for column, codes in pairs]


def _as_text(values: pl.Series) -> pl.Series:
    if not isinstance(values.dtype, pl.Datetime):
        return values.cast(pl.String)
    text, zone = values.dt.to_string("%F %T%.f"), values.dtype.time_zone
    if zone is None:
        return text
    # A local time that is ambiguous, at the end of daylight saving, needs its UTC offset.
    once = values.dt.replace_time_zone(None).dt.replace_time_zone(zone, ambiguous="null")
    return text.zip_with(once.is_not_null(), values.dt.to_string("%F %T%.f%:z"))


def _equals(values: pl.Series, value: Any) -> Array:
    if value is None:
        return values.is_null().to_numpy()
    # As text, a time is read in the column's own time zone.
    if values.dtype == pl.Datetime or not isinstance(value, int | float | Decimal | date):
        value = str(value)
    try:
        ours, theirs = match_key("reference", "", values, pl.Series([value]))
    except EvalError:  # it is of another type
        return np.zeros(len(values), bool)
    return np.asarray((ours == theirs[0]) & values.is_not_null().to_numpy())


@dataclass(frozen=True, eq=False)
class Split:
    """Each group's rows, split by level. A part is one level of one group."""

    whole: Problems
    # The same examples, with each part as a group.
    parts: Problems
    group_of_part: Array
    level_of_part: Array

    @classmethod
    def of(cls, whole: Problems, levels: Array, count: int) -> Self:
        """`levels` holds the level code of each row of the frame, from 0 to below `count`."""
        codes = levels if whole.groups == 1 else pair_codes(whole.frame_group, levels, count)
        part, used = compact(codes, whole.groups * count)
        group, level = np.divmod(used, max(count, 1))
        return cls(whole, whole.regrouped(whole.examples, part, group), group, level)

    def some(self, rows: Array, codes: Array, parent: Array) -> Problems:
        """Some of the examples in new groups, each with the thresholds of its `parent` group."""
        return self.whole.regrouped(self.whole.examples.take(rows), codes, parent)

    def pooled(self, is_selected: Array) -> Problems:
        """Each group, with only the examples of the `is_selected` parts."""
        rows = np.flatnonzero(is_selected[self.parts.group])
        return self.some(rows, self.whole.group[rows], np.arange(self.whole.groups))
