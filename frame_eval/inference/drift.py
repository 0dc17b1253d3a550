"""`drift`: how far each level's scores have moved from the reference's. It reads no label."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from frame_eval.checks.requirements import InputRequirements, covered_by_edges
from frame_eval.engines.local import facade as engine
from frame_eval.engines.local.facade import Bootstrap, Data, Problems, Segments, Table
from frame_eval.errors import EvalError, one_of
from frame_eval.formula.bins import Binning
from frame_eval.formula.classes import per_class
from frame_eval.formula.columns import SCORE, UNIT
from frame_eval.formula.operations import Array
from frame_eval.formula.term import apply
from frame_eval.inference.homogeneity import ClusterProducts, Histogram, p_value
from frame_eval.queries.query import Output, Query
from frame_eval.queries.shapes import Procedure
from frame_eval.request.request import Request

_NUMBERS = ["mean_score", "reference_mean_score", "psi", "psi_floor", "ks", "p_value", "p_adjusted"]


def drift(request: Request, binning: Binning, adjust: str | None) -> Query:
    if request.across.reference is None:
        raise EvalError("drift needs reference=: the level, or a list of levels, to measure from.")
    outputs = [Output("n", pl.Int64), Output("reference_n", pl.Int64)]
    outputs += [Output(name, pl.Float64) for name in _NUMBERS]
    if request.drops_missing or request.masks_missing:
        outputs.append(Output("n_dropped", pl.Int64))
    shape = Procedure("drift", partial(_table, request, binning), reads_counts=True)
    ranges = tuple(covered_by_edges([binning.index(request.binary.sweep())]))
    adjust = one_of("adjust", adjust, ["holm", "bh", None])
    return Query(request, shape, outputs, InputRequirements(ranges, labels=False), adjust=adjust)


def _table(
    request: Request, binning: Binning, problems: Problems, data: Data, _: Bootstrap
) -> Table:
    split = data.across.split(problems)
    is_reference = data.across.is_reference[split.level_of_part]
    parts, pooled = split.parts, split.pooled(is_reference)
    engine.require_few_cells([(parts.slots, "levels of groups"), (binning.count, "bins")])
    # For each slot of a level, the matching slot of its group, and so of its reference.
    slot = split.group_of_part[parts.group_of_slot] * problems.classes + parts.class_of_slot
    current, reference = (_DistinctScores.of(side, request, binning) for side in (parts, pooled))
    above = reference.search_sorted(slot[current.slot], current.score)
    bins, reference_bins, width = current.bin, reference.bin, max(binning.count, 3)
    if not binning.edges and binning.count > 1:
        bins, reference_bins = _quantile_bins(current, reference, slot[current.slot], above)
    now = current.histogram(bins, width)
    before = Histogram(*(values[slot] for values in reference.histogram(reference_bins, width)))
    observed, expected, clusters = now.weight, before.weight, None
    if request.cluster is not None:
        engine.require_few_cells([(parts.slots, "levels of groups"), (width**2, "pairs of bins")])
        own = _ClusterShares.of(parts, request, current, bins)
        its = _ClusterShares.of(pooled, request, reference, reference_bins)
        within = [side.products(side, np.arange(side.slots), width) for side in (own, its)]
        clusters = ClusterProducts(within[0], within[1][slot], own.products(its, slot, width))
    is_bin = observed + expected > 0
    count = is_bin.sum(axis=1)

    mean = per_class(request.binary.mean(request.binary.scoring.own(SCORE)))
    columns = {}
    for name, term in (("n", request.row_count()), ("mean_score", mean)):
        columns[name] = engine.evaluate(parts, [term], by_class=True)[0]
        columns[f"reference_{name}"] = engine.evaluate(pooled, [term], by_class=True)[0][slot]
    if request.drops_missing or request.masks_missing:
        is_masked = request.masks_missing
        dropped = request.masked_cells() if is_masked else request.row_count(dropped=True)
        columns["n_dropped"] = engine.evaluate(parts, [dropped], by_class=True)[0]
    with np.errstate(invalid="ignore", divide="ignore"):
        sizes = observed.sum(axis=1), expected.sum(axis=1)
        statistics = {
            "psi": _psi(observed, expected, is_bin),
            "psi_floor": (count - 1) * (1 / sizes[0] + 1 / sizes[1]),
            "ks": _ks(current, reference, slot[current.slot], above),
            "p_value": p_value(now, before, clusters),
        }
    has_both = (sizes[0] > 0) & (sizes[1] > 0)
    columns |= {name: np.where(has_both, values, np.nan) for name, values in statistics.items()}
    columns[engine.LEVEL] = split.level_of_part[parts.group_of_slot]
    kept = ~is_reference[parts.group_of_slot]
    return slot[kept], {name: values[kept] for name, values in columns.items()}


@dataclass(frozen=True, eq=False)
class _DistinctScores:
    """Each slot's distinct scores of positive weight, in ascending order."""

    segments: Segments
    slot: Array
    score: Array
    # The weighted empirical CDF, just below the score and at it.
    below: Array
    up_to: Array
    weight: Array
    squares: Array
    bin: Array
    is_dominant_top: Array

    @classmethod
    def of(cls, problems: Problems, request: Request, binning: Binning) -> "_DistinctScores":
        s, squared = request.binary.sweep(), request.binary.squares.sweep()
        index = binning.index(s)
        if binning.edges:
            index = apply("bin_among", s.scoring.own(s.threshold), value=binning.edges)
        weight = s.pos + s.neg
        terms = [s.threshold, s.passed / s.n, (s.passed + weight) / s.n]
        terms += [weight, squared.pos + squared.neg, index, binning.is_dominant_top(s)]
        slot, columns = engine.tabulate(problems, terms, weight > 0)
        order = len(slot) - 1 - np.argsort(slot[::-1], kind="stable")
        return cls(Segments.of(slot, problems.slots), slot[order], *(v[order] for v in columns))

    def search_sorted(self, slot: Array, score: Array) -> Array:
        """`np.searchsorted` within each slot: the first row whose score is not lower."""
        if self.segments.count == 1:
            return np.searchsorted(self.score, score)
        return np.searchsorted(_sort_keys(self.slot, self.score), _sort_keys(slot, score))

    def histogram(self, bins: Array, count: int) -> Histogram:
        cell, shape = self.slot * count + bins.astype(np.int64), (self.segments.count, count)
        weight, squares = (
            np.bincount(cell, values, shape[0] * count).reshape(shape)
            for values in (self.weight, self.squares)
        )
        totals = weight.sum(axis=1, keepdims=True), squares.sum(axis=1, keepdims=True)
        scale = totals[0] / np.where(totals[1] > 0, totals[1], np.inf)
        return Histogram(weight * scale, squares * scale * scale)


def _quantile_bins(
    current: _DistinctScores, reference: _DistinctScores, slot: Array, above: Array
) -> tuple[Array, Array]:
    """The bins of each side's scores, by the reference's quantiles."""
    # A bin ends at its greatest score in the reference, and the last one is open.
    top = np.maximum(reference.segments.offsets[slot + 1] - 1, 0)
    current_bins = np.append(reference.bin, 0)[np.minimum(above, top)]
    # A dominant top score is a bin of its own, between one for lower and one for higher scores.
    ties = np.full(reference.segments.count, np.nan)
    rows = np.flatnonzero(reference.is_dominant_top)
    ties[reference.slot[rows]] = reference.score[rows]

    def around(tie: Array, score: Array, ordinary: Array) -> Array:
        return np.select([score < tie, score == tie, score > tie], [0, 1, 2], ordinary)

    reference_bins = around(ties[reference.slot], reference.score, reference.bin)
    return around(ties[slot], current.score, current_bins), reference_bins


def _sort_keys(slot: Array, score: Array) -> Array:
    """NumPy orders complex numbers by their real part, and then by the imaginary one."""
    pairs = slot.astype(complex)
    pairs.imag = score
    return pairs


def _ks(current: _DistinctScores, reference: _DistinctScores, slot: Array, above: Array) -> Array:
    """The KS statistic. A level's CDF is a step function, so the largest gap is at a step."""
    is_within = above < reference.segments.offsets[slot + 1]
    score, below, up_to = (
        np.where(is_within, np.append(values, 1)[above], 1)
        for values in (reference.score, reference.below, reference.up_to)
    )
    up_to = np.where(score == current.score, up_to, below)
    gap = np.maximum(abs(current.below - below), abs(current.up_to - up_to))
    return current.segments.reduce("max", gap)


def _psi(observed: Array, expected: Array, is_bin: Array) -> Array:
    padded = [np.where(is_bin, rows + 0.5, 0) for rows in (observed, expected)]
    now, before = (rows / rows.sum(axis=1, keepdims=True) for rows in padded)
    return np.asarray(((now - before) * np.log(now / before)).sum(axis=1, where=is_bin))


class _ClusterShares(NamedTuple):
    """A row for each distinct score of each cluster in each slot, with its share of the slot."""

    slots: int
    slot: Array
    cluster: Array
    bin: Array
    share: Array

    @classmethod
    def of(cls, problems: Problems, request: Request, scores: _DistinctScores, bins: Array) -> Self:
        (units, _, slot_of_unit), s = problems.by_unit([UNIT]), request.binary.sweep()
        unit, (score, weight) = engine.tabulate(units, [s.threshold, s.pos + s.neg])
        unit, score, weight = (values[weight > 0] for values in (unit, score, weight))
        slot, cluster = slot_of_unit[unit], np.empty(units.groups, np.int64)
        cluster[units.group] = units.examples.columns[UNIT]
        share = weight / scores.segments.reduce("sum", scores.weight)[slot]
        index = bins[scores.search_sorted(slot, score)].astype(np.int64)
        return cls(problems.slots, slot, cluster[units.group_of_slot[unit]], index, share)

    def products(self, other: Self, other_slot: Array, width: int) -> Array:
        """For each slot, Σ x yᵀ over the clusters that it shares with the slot `other_slot`."""
        from scipy.sparse import csr_array

        keys = np.append(other_slot[self.slot], other.slot), np.append(self.cluster, other.cluster)
        clusters = engine.Groups.of(list(map(pl.Series, keys)), len(keys[0]))
        own, its = np.split(clusters.codes, [len(self.slot)])
        shape = self.slots * width, clusters.count
        x = csr_array((self.share, (self.slot * width + self.bin, own)), shape)
        y = csr_array((other.share, (its, other.bin)), (clusters.count, width))
        return np.asarray((x @ y).toarray().reshape(self.slots, width, width))
