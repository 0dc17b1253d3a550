"""Running a bootstrap: its progress bar, and what is read off the resamples."""

import functools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl

from frame_eval import threads
from frame_eval.engines.local.batch import Batch
from frame_eval.engines.local.codes import compact
from frame_eval.engines.local.evaluate import evaluate
from frame_eval.engines.local.problems import Problems, class_spans, make_cases
from frame_eval.engines.local.program import BinPlan, Plan
from frame_eval.formula.columns import SCORE, UNIT, WEIGHT
from frame_eval.formula.operations import Array
from frame_eval.uncertainty.options import Uncertainty


@dataclass(frozen=True)
class PoissonDraws:
    resamples: int
    seed: int
    done: Callable[[float], object]

    def counts(self, resamples: slice, units: Array) -> Array:
        """Each resample has a stretch of the random stream, so it is the same in every part."""
        words = int(units.max(initial=0)) // 4 + 1
        stream = np.random.PCG64(self.seed).advance(resamples.start * _STRETCH)
        bits = np.empty((resamples.stop - resamples.start, words), np.uint64)
        for row in bits:
            row[:] = stream.random_raw(words)
            stream.advance(_STRETCH - words)
        return (
            _poisson_quantiles().take(bits.view(np.uint16), mode="wrap").take(units, 1, mode="wrap")
        )


@dataclass(frozen=True)
class CountDraws(PoissonDraws):
    """For units that stand for many rows: the Poisson(1) draws of c rows sum to Poisson(c)."""

    sizes: Array

    def counts(self, resamples: slice, units: Array) -> Array:
        numbers = range(resamples.start, resamples.stop)
        drawn = [np.random.default_rng([self.seed, k]).poisson(self.sizes) for k in numbers]
        factors: Array = np.array(drawn) / self.sizes  # they multiply the counts
        return factors.take(units, 1)


# The distance between resamples in the random stream. It is odd and far from a power of two,
# because the generator's low bits repeat at distances that are powers of two.
_STRETCH = 0x9E37_79B9_7F4A_7C15_F39C_C061


@functools.cache
def _poisson_quantiles() -> Array:
    """A table from 16 random bits to a Poisson(1) count. It is much faster than sampling."""
    from scipy.special import pdtr

    probabilities = (np.arange(2**16) + 0.5) / 2**16
    return np.searchsorted(pdtr(np.arange(12), 1), probabilities).astype(np.uint8)


def canonical_units(sides: Sequence[Problems]) -> tuple[Array, Array]:
    """The rows in an order set by group and content, and each one's unit within its group.

    Units count from 0 in every group, so a group's resamples are those that it would get alone.
    """
    first = sides[0]
    content = [first.group]
    for side in sides:
        content += side.examples.columns.values()
    frame = pl.DataFrame({str(i): np.ascontiguousarray(v) for i, v in enumerate(content)})
    order = frame.select(pl.arg_sort_by(frame.columns)).to_series().to_numpy()
    group = first.group[order].astype(np.int64)
    if (cluster := first.examples.columns.get(UNIT)) is None:
        return order, np.arange(len(order)) - np.searchsorted(group, group)
    width = int(cluster.max(initial=0)) + 1
    unit, used = compact(group * width + cluster[order], first.groups * width)
    return order, unit - np.searchsorted(used, group * width)


# With more resamples undefined than this share, the rest describe other data than the user's.
_MOST_UNDEFINED = 0.1
# Groups are resampled in batches, so that their values never take more room than this.
_VALUES_AT_ONCE = 2**21


class Bootstrap:
    """One call's resampling. Its bar is full after `steps` runs, and shows if they are slow."""

    def __init__(self, steps: int, *, has_counts: bool = False) -> None:
        self.steps, self._has_counts = steps, has_counts
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def evaluate(self, plan: Plan, problems: Problems, share: float = 1) -> list[Array]:
        """As the function `evaluate`, for a plan that may hold terms made by `resampled`."""
        if plan.resampling is None:
            return evaluate(plan, problems)
        terms, operands, options = plan.resampling
        summaries = dict(
            zip(operands.terms, self.run(operands, problems, options, share), strict=True)
        )
        return evaluate(plan, problems, known={t: summaries[t.args[0]][t.value[0]] for t in terms})

    def observed(
        self, plan: BinPlan, problems: Problems, slots: Array, greatest: Array, options: Uncertainty
    ) -> Array:
        """The interval of each bin's share of positives. Each bin is resampled as a group."""
        assert plan.cases is not None
        assert plan.observed is not None
        ends, spans = np.full((2, len(slots)), np.nan), class_spans(plan.cases, problems)
        for span in spans:
            cases = make_cases(plan.cases, problems, span)
            rows = _locate(cases, slots, greatest)
            used, group = np.unique(rows[rows >= 0], return_inverse=True)
            examples = replace(problems.examples, columns=cases.columns).take(
                np.flatnonzero(rows >= 0)
            )
            binned = Problems.of(examples, group, len(used), 1, True)
            low, high, _ = self.run(plan.observed, binned, options, 1 / len(spans))[0]
            ends[:, used] = np.where(high - low > 1e-12 * high, [low, high], np.nan)
        return ends

    def run(
        self, plan: Plan, problems: Problems, options: Uncertainty, share: float = 1
    ) -> list[Array]:
        """For each term: the percentile interval's two ends, and the variance."""
        self._open_bar(options)
        order, units = canonical_units(
            [problems.baseline, problems] if problems.baseline else [problems]
        )
        slots_a_group = max(problems.slots // max(problems.groups, 1), 1)
        at_once = max(_VALUES_AT_ONCE // (options.resamples * slots_a_group), 1)
        ordered_groups, found, columns = problems.group[order], [], problems.examples.columns
        # Counts above 1 remain only if there were too many rows to write out.
        draws_counts = self._has_counts and UNIT not in columns and (columns[WEIGHT] > 1).any()
        for batch in threads.chunks(problems.groups, at_once) or [slice(0, 0)]:
            rows = slice(*np.searchsorted(ordered_groups, [batch.start, batch.stop]))
            part = share * (batch.stop - batch.start) / max(problems.groups, 1)
            settings = options.resamples, options.seed, partial(self._advance, part)
            draws = PoissonDraws(*settings)
            if draws_counts:
                draws = CountDraws(*settings, columns[WEIGHT][order[rows]])
                units[rows] = np.arange(rows.stop - rows.start)
            values = evaluate(plan, _batch(problems, batch, order[rows], units[rows]), draws)
            with np.errstate(invalid="ignore", divide="ignore"):
                found.append([_summary(resamples, options.confidence) for resamples in values])
        return [np.concatenate(parts, axis=-1) for parts in zip(*found, strict=True)]

    def _open_bar(self, options: Uncertainty) -> None:
        from tqdm import tqdm

        if self._bar is None:
            is_watched = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
            self._bar = tqdm(
                total=self.steps * (1 + 1e-6),  # shares that add up to just over it would warn
                bar_format="Resampling {percentage:3.0f}%|{bar}| {elapsed}<{remaining}",
                disable=not (options.progress and is_watched),
                delay=1,
                leave=False,
            )

    def _advance(self, part: float, share: float) -> None:
        self._bar.update(part * share)


def _summary(values: Array, confidence: float) -> Array:
    ordered = np.sort(values, axis=0)  # NaN last
    count = np.count_nonzero(~np.isnan(ordered), axis=0)
    place = np.array([[1 - confidence], [1 + confidence]]) / 2 * np.maximum(count - 1, 0)
    below, above = (
        np.take_along_axis(ordered, f(place).astype(int), 0) for f in (np.floor, np.ceil)
    )
    low, high = np.where(below == above, below, below + (above - below) * (place % 1))
    mean = np.nansum(ordered, axis=0) / count
    variance = np.nansum((ordered - mean) ** 2, axis=0) / (count - 1)
    return np.where(count >= (1 - _MOST_UNDEFINED) * len(values), [low, high, variance], np.nan)


def _batch(problems: Problems, groups: slice, rows: Array, units: Array) -> Problems:
    examples = problems.examples.take(rows).with_column(UNIT, units)
    batch = problems.regrouped(
        examples, problems.group[rows] - groups.start, np.arange(groups.start, groups.stop)
    )
    batch.baseline = problems.baseline and _batch(problems.baseline, groups, rows, units)
    return batch


def _locate(cases: Batch, slots: Array, greatest: Array) -> Array:
    """Each case's row among sorted bins with these top scores; -1 where its slot has no bin."""
    low = np.searchsorted(slots, cases.slots, "left")[cases.groups.group]
    high = np.searchsorted(slots, cases.slots, "right")[cases.groups.group] - 1
    has_bins = low <= high
    while (open_ := low < high).any():  # one binary search for all cases at once
        middle = (low + high) // 2
        above = open_ & (cases.columns[SCORE] > greatest.take(middle, mode="clip"))
        low, high = np.where(above, middle + 1, low), np.where(open_ & ~above, middle, high)
    return np.where(has_bins, low, -1)
