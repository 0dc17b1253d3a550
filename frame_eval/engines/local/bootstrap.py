"""Running a bootstrap: its progress bar, and what is read off the resamples."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from frame_eval import threads
from frame_eval.engines.local.cases.problems import Cases, Problems
from frame_eval.engines.local.draws import PoissonDraws, canonical_units
from frame_eval.engines.local.sweep.summarise import summarise
from frame_eval.formula.as_numpy import Array
from frame_eval.formula.binary import Binary
from frame_eval.formula.classes import View, each
from frame_eval.formula.columns import LABEL, SCORE, UNIT
from frame_eval.formula.term import Term, walk
from frame_eval.request.layout import Kind
from frame_eval.uncertainty.options import Uncertainty

# With more resamples undefined than this share, the rest describe other data than the user's.
_MOST_UNDEFINED = 0.1
# Groups are resampled in batches, so that their values never take more room than this.
_VALUES_AT_ONCE = 2**21


class Bootstrap(ExitStack):
    """One call's resampling. Its bar is full after `steps` runs, and shows if they are slow."""

    def __init__(self, steps: int) -> None:
        super().__init__()
        self._steps = steps
        self._bar: Any = None

    def values(
        self, problems: Problems, terms: Iterable[Term], share: float = 1
    ) -> dict[Term, Array]:
        """The values of the terms that `resampled` made, among the parts of these."""
        wanted = [term for term in walk(terms, {"resampled"}) if term.op == "resampled"]
        if not wanted:
            return {}
        operands = list(dict.fromkeys(term.args[0] for term in wanted))
        found = dict(
            zip(operands, self.run(problems, operands, wanted[0].value[1], share), strict=True)
        )
        return {term: found[term.args[0]][term.value[0]] for term in wanted}

    def observed(
        self, problems: Problems, slots: Array, greatest: Array, options: Uncertainty, view: View
    ) -> Array:
        """The interval of each bin's share of positives. Each bin is resampled as a group."""
        ends = np.full((2, len(slots)), np.nan)
        observed = each(Binary(weighted=True).mean(LABEL))
        blocks = problems.blocks(view, view is View.OWN)
        binary = replace(problems.examples.layout, kind=Kind.BINARY)
        for block in blocks:
            cases = block()
            rows = _locate(cases, slots, greatest)
            used, group = np.unique(rows[rows >= 0], return_inverse=True)
            examples = replace(problems.examples, layout=binary, columns=cases.columns)
            binned = Problems.of(
                examples.take(np.flatnonzero(rows >= 0)), group, len(used), 1, True
            )
            low, high, _ = self.run(binned, [observed], options, 1 / len(blocks))[0]
            ends[:, used] = np.where(high - low > 1e-12 * high, [low, high], np.nan)
        return ends

    def run(
        self, problems: Problems, terms: Sequence[Term], options: Uncertainty, share: float = 1
    ) -> list[Array]:
        """For each term: the percentile interval's two ends, and the variance."""
        self._open_bar(options)
        order, units = canonical_units(
            [problems.baseline, problems] if problems.baseline else [problems]
        )
        slots_a_group = max(problems.slots // max(problems.groups, 1), 1)
        at_once = max(_VALUES_AT_ONCE // (options.resamples * slots_a_group), 1)
        ordered_groups, found = problems.group[order], []
        for batch in threads.chunks(problems.groups, at_once) or [slice(0, 0)]:
            rows = slice(*np.searchsorted(ordered_groups, [batch.start, batch.stop]))
            part = share * (batch.stop - batch.start) / max(problems.groups, 1)
            draws = PoissonDraws(options.resamples, options.seed, partial(self._advance, part))
            values = summarise(_batch(problems, batch, order[rows], units[rows]), terms, draws)
            with np.errstate(invalid="ignore", divide="ignore"):
                found.append([_spread(resamples, options.level) for resamples in values])
        return [np.concatenate(parts, axis=-1) for parts in zip(*found, strict=True)]

    def _open_bar(self, options: Uncertainty) -> None:
        from tqdm import tqdm

        if self._bar is None:
            is_watched = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
            bar = tqdm(
                total=self._steps * (1 + 1e-6),  # shares that add up to just over it would warn
                bar_format="Resampling {percentage:3.0f}%|{bar}| {elapsed}<{remaining}",
                disable=not (options.progress and is_watched),
                delay=1,
                leave=False,
            )
            self._bar = self.enter_context(bar)

    def _advance(self, part: float, share: float) -> None:
        self._bar.update(part * share)


def _spread(values: Array, level: float) -> Array:
    ordered = np.sort(values, axis=0)  # NaN last
    count = np.count_nonzero(~np.isnan(ordered), axis=0)
    place = np.array([[1 - level], [1 + level]]) / 2 * np.maximum(count - 1, 0)
    below, above = (
        np.take_along_axis(ordered, f(place).astype(int), 0) for f in (np.floor, np.ceil)
    )
    low, high = np.where(below == above, below, below + (above - below) * (place % 1))
    mean = np.nansum(ordered, axis=0) / count
    variance = np.nansum((ordered - mean) ** 2, axis=0) / (count - 1)
    return np.where(count >= (1 - _MOST_UNDEFINED) * len(values), [low, high, variance], np.nan)


def _batch(problems: Problems, groups: slice, rows: Array, units: Array) -> Problems:
    examples = problems.examples.take(rows).with_column(UNIT, units)
    group, count = problems.group[rows] - groups.start, groups.stop - groups.start
    batch = Problems.of(examples, group, count, problems.classes, not problems.slot)
    if problems.thresholds is not None:
        slots = slice(*np.searchsorted(problems.group_of_slot, [groups.start, groups.stop]))
        batch = replace(batch, thresholds=problems.thresholds[slots])
    return replace(
        batch, baseline=problems.baseline and _batch(problems.baseline, groups, rows, units)
    )


def _locate(cases: Cases, slots: Array, greatest: Array) -> Array:
    """Each case's row among sorted bins with these top scores; -1 where its slot has no bin."""
    low = np.searchsorted(slots, cases.slots, "left")[cases.group]
    high = np.searchsorted(slots, cases.slots, "right")[cases.group] - 1
    has_bins = low <= high
    while (open_ := low < high).any():  # one binary search for all cases at once
        middle = (low + high) // 2
        above = open_ & (cases.columns[SCORE] > greatest.take(middle, mode="clip"))
        low, high = np.where(above, middle + 1, low), np.where(open_ & ~above, middle, high)
    return np.where(has_bins, low, -1)
