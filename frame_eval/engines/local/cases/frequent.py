"""A column's frequent values, and a quick guess at which of them each row holds."""

import math

import numpy as np
import polars as pl

from frame_eval import threads
from frame_eval.formula.as_numpy import Array

_MOST_UNSEEN = 0.1
_SLOTS_PER_VALUE = 128
_GOLDEN_RATIO = np.uint64(0x9E37_79B9_7F4A_7C15)


def frequent_values(values: pl.Series) -> pl.Series | None:
    """The values in a sample of a long column, sorted, if few rows seem to hold any other."""
    rows = len(values)
    if rows <= threads.CHUNK_ROWS:
        return None
    sample = values.gather(np.random.default_rng(0).integers(rows, size=8 * math.isqrt(rows)))
    distinct, counts = sample.rename("value").value_counts()
    # The share of the sample that is seen only once estimates the share of rows whose value the
    # sample lacks (the Good-Turing estimate).
    if (counts == 1).sum() > _MOST_UNSEEN * len(sample):
        return None
    return distinct.sort(nulls_last=True)


class Guesser:
    """A hash table that never probes twice: a few guesses are wrong, so check every one."""

    def __init__(self, fingerprints: Array) -> None:
        bits = (_SLOTS_PER_VALUE * len(fingerprints)).bit_length()
        self._shift = np.uint64(64 - bits)
        self._positions = np.zeros(2**bits, np.intp)
        self._positions[self._slots(fingerprints)] = np.arange(len(fingerprints))

    def __call__(self, fingerprints: Array) -> Array:
        """A guess at each fingerprint's position among those that the table was built from."""
        return self._positions[self._slots(fingerprints)]

    def _slots(self, fingerprints: Array) -> Array:
        slots: Array = fingerprints.view(np.uint64) * _GOLDEN_RATIO
        slots >>= self._shift
        return slots.view(np.int64)
