"""Running a bootstrap: its options, its progress bar, and what is read off the resamples."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from frame_eval import threads
from frame_eval.engines.local.cases.problems import Problems
from frame_eval.engines.local.sweep.measure import summarise
from frame_eval.errors import EvalError, number, whole_number
from frame_eval.formula.as_numpy import Array
from frame_eval.formula.columns import UNIT
from frame_eval.formula.term import Term
from frame_eval.inference.draws import PoissonDraws, canonical_units
from frame_eval.request.request import Request

MAX_RESAMPLES = 1_000_000
# With more resamples undefined than this share, the rest describe other data than the user's.
_MOST_UNDEFINED = 0.1
# Groups are resampled in batches, so that their values never take more room than this.
_VALUES_AT_ONCE = 2**21


@dataclass(frozen=True)
class Uncertainty:
    """The options of intervals and tests."""

    level: float
    resamples: int
    seed: int
    progress: bool

    @classmethod
    def parse(cls, options: Mapping[str, Any], level: float | None = None) -> Self:
        return cls(
            number("ci", options.get("ci") if level is None else level, 0, 1, ends=False),
            whole_number("resamples", options.get("resamples", 1000), 2, MAX_RESAMPLES),
            whole_number("seed", options.get("seed", 0), 0),
            bool(options.get("progress", True)),
        )

    @classmethod
    def if_asked(cls, options: Mapping[str, Any]) -> Self | None:
        if options.get("ci") is not None:
            return cls.parse(options)
        if options.get("cluster") is not None:
            raise EvalError("cluster only changes intervals. Ask for them with ci=0.95.")
        return None

    @property
    def z(self) -> float:
        from scipy.special import ndtri

        return float(ndtri((1 + self.level) / 2))

    @contextmanager
    def bootstrap(self, steps: int) -> Iterator["Bootstrap"]:
        """A bootstrap whose bar is full after `steps` runs. It shows only once they take long."""
        from tqdm import tqdm

        is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        with tqdm(
            total=steps * (1 + 1e-6),  # shares that add up to just over the total would warn
            bar_format="Resampling {percentage:3.0f}%|{bar}| {elapsed}<{remaining}",
            disable=not (self.progress and is_watched),
            delay=1,
            leave=False,
        ) as bar:
            yield Bootstrap(self, bar.update)


def rows_are_independent(request: Request) -> bool:
    """Whether each row is one draw of equal weight, as the closed forms assume."""
    return request.counts_rows and request.cluster is None


@dataclass(frozen=True)
class Bootstrap:
    options: Uncertainty
    advance: Callable[[float], object]

    def run(
        self,
        sides: Sequence[Problems],
        terms: Sequence[Term],
        read: Callable[..., Array],
        share: float = 1,
    ) -> list[Array]:
        """For each term, `read` of its resampled values on every side. Sides share resamples."""
        if not terms:
            return []
        order, units = canonical_units(sides)
        groups, resamples = sides[0].groups, self.options.resamples
        slots_a_group = max(sides[0].slots // max(groups, 1), 1)
        at_once = max(_VALUES_AT_ONCE // (resamples * slots_a_group), 1)
        ordered_groups, found = sides[0].group[order], []
        for batch in threads.chunks(groups, at_once) or [slice(0, 0)]:
            rows = slice(*np.searchsorted(ordered_groups, [batch.start, batch.stop]))
            part = share * (batch.stop - batch.start) / max(groups, 1) / len(sides)
            draws = PoissonDraws(resamples, self.options.seed, partial(self._advance_by, part))
            batches = [_batch(side, batch, order[rows], units[rows]) for side in sides]
            values = [summarise(problems, terms, draws) for problems in batches]
            with np.errstate(invalid="ignore", divide="ignore"):
                found.append([read(*per_side) for per_side in zip(*values, strict=True)])
        return [np.concatenate(parts, axis=-1) for parts in zip(*found, strict=True)]

    def _advance_by(self, part: float, share: float) -> None:
        self.advance(part * share)

    def spread(self, values: Array) -> Array:
        """The percentile interval's two ends and the variance, or NaN where unsupported."""
        ordered = np.sort(values, axis=0)  # NaN last
        count = np.count_nonzero(~np.isnan(ordered), axis=0)
        tails = np.array([[1 - self.options.level], [1 + self.options.level]]) / 2
        place = tails * np.maximum(count - 1, 0)
        below, above = (
            np.take_along_axis(ordered, f(place).astype(int), 0) for f in (np.floor, np.ceil)
        )
        low, high = np.where(below == above, below, below + (above - below) * (place % 1))
        mean = np.nansum(ordered, axis=0) / count
        variance = np.nansum((ordered - mean) ** 2, axis=0) / (count - 1)
        is_supported = count >= (1 - _MOST_UNDEFINED) * len(values)
        return np.where(is_supported, [*with_width(low, high), variance], np.nan)


def with_width(low: Array, high: Array) -> tuple[Array, Array]:
    """An interval with no width beyond rounding would claim certainty, so it is null."""
    has_width = (low < high) & ~np.isclose(low, high, rtol=1e-12, atol=0)
    return np.where(has_width, low, np.nan), np.where(has_width, high, np.nan)


def _batch(problems: Problems, groups: slice, rows: Array, units: Array) -> Problems:
    examples = problems.examples.take(rows)
    examples = replace(examples, rows=None, columns={**examples.columns, UNIT: units})
    is_dense = problems.slots == problems.groups * problems.classes
    group, count = problems.group[rows] - groups.start, groups.stop - groups.start
    batch = Problems.of(examples, group, count, problems.classes, is_dense)
    if problems.thresholds is None:
        return batch
    slots = slice(*np.searchsorted(problems.group_of_slot, [groups.start, groups.stop]))
    return replace(batch, thresholds=problems.thresholds[slots])
