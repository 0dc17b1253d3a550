"""Which group each row is in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from frame_eval.engines.local.cases.codes import compact, encode, pair_codes
from frame_eval.formula.as_numpy import Array


@dataclass(frozen=True, eq=False)
class Groups:
    """Groups, numbered in the order of their keys. With no key there is one, even of no rows."""

    codes: Array
    count: int
    keys: tuple[pl.Series, ...]

    @classmethod
    def of(cls, keys: Sequence[pl.Series], rows: int) -> Self:
        if not keys:
            return cls(np.broadcast_to(np.int32(0), rows), 1, ())
        codes, first = encode(keys[0])
        values = [first]
        for key in keys[1:]:
            inner, distinct = encode(key)
            width = max(len(distinct), 1)
            codes, used = compact(pair_codes(codes, inner, width), len(values[0]) * width)
            values = [*(outer.gather(used // width) for outer in values), distinct[used % width]]
        return cls(codes, len(values[0]), tuple(values))

    @classmethod
    def of_windows(cls, keys: Sequence[pl.Series], sizes: Array) -> Self:
        """Groups that a host has formed, whose rows follow one another. Keys may repeat."""
        order = np.argsort(cls.of(keys, len(sizes)).codes, kind="stable")
        codes = np.repeat(np.argsort(order), sizes)
        return cls(codes, len(sizes), tuple(key.gather(order) for key in keys))

    def of_rows(self, rows: Array) -> "Groups":
        """The groups of these rows. One that loses all its rows goes; an empty window stays."""
        before, after = (
            np.bincount(c, minlength=self.count) for c in (self.codes, self.codes[rows])
        )
        kept = np.flatnonzero((after > 0) | (before == 0))
        codes = np.searchsorted(kept, self.codes[rows])
        return Groups(codes, len(kept), tuple(key.gather(kept) for key in self.keys))

    def coarsened(self, kept: Sequence[bool]) -> "Groups":
        """The groups of some of the keys. The other keys are null."""
        if all(kept):
            return self
        fewer = Groups.of(
            [key for key, keep in zip(self.keys, kept, strict=True) if keep], self.count
        )
        remaining = iter(fewer.keys)
        keys = tuple(
            next(remaining) if keep else key.clear(fewer.count)
            for key, keep in zip(self.keys, kept, strict=True)
        )
        codes = fewer.codes[self.codes] if any(kept) else Groups.of([], len(self.codes)).codes
        return Groups(codes, fewer.count, keys)
