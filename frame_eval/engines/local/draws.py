"""Poisson resamples that depend on the seed and the rows' content, and not on their order."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from frame_eval.engines.local.cases.codes import compact
from frame_eval.engines.local.cases.problems import Problems
from frame_eval.formula.as_numpy import Array
from frame_eval.formula.columns import UNIT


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


# The distance between resamples in the random stream. It is odd and far from a power of two,
# because the generator's low bits repeat at distances that are powers of two.
_STRETCH = 0x9E37_79B9_7F4A_7C15_F39C_C061


@functools.cache
def _poisson_quantiles() -> Array:
    """A table from 16 random bits to a Poisson(1) count. It is much faster than sampling."""
    from scipy.special import pdtr

    levels = (np.arange(2**16) + 0.5) / 2**16
    return np.searchsorted(pdtr(np.arange(12), 1), levels).astype(np.uint8)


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
