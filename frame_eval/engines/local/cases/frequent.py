"""A column's frequent values, and a quick guess at which of them each row holds."""

import math

import numpy as np
import polars as pl

from frame_eval import threads
from frame_eval.formula.as_numpy import Array

_MOST_UNSEEN = 0.1
_LARGEST_SAMPLE = 0.1  # of the rows
_SLOTS_PER_VALUE = 128
# A larger table would make fewer wrong guesses, but leave the processor's cache.
_MOST_SLOT_BITS = 21
_GOLDEN_RATIO = np.uint64(0x9E37_79B9_7F4A_7C15)


def frequent_values(values: pl.Series, *, may_be_many: bool = False) -> pl.Series | None:
    """The values in a sample of a long column, sorted, if few rows seem to hold any other.

    With `may_be_many`, a sample that is too small for its values gives way to one that is not.
    """
    rows = len(values)
    if rows <= threads.CHUNK_ROWS:
        return None
    size = 8 * math.isqrt(rows)
    distinct, unseen = _sampled(values, size)
    if may_be_many and _MOST_UNSEEN < unseen < 1:
        # Among equally frequent values, the unseen share falls exponentially with the size.
        size = math.ceil(size * math.log(_MOST_UNSEEN / 4) / math.log(unseen))
        if size <= _LARGEST_SAMPLE * rows:
            distinct, unseen = _sampled(values, size)
    return None if unseen > _MOST_UNSEEN else distinct.sort(nulls_last=True)


def _sampled(values: pl.Series, size: int) -> tuple[pl.Series, float]:
    """A sample's distinct values, and the share of the rows that seem to hold another."""
    sample = values.gather(np.random.default_rng(0).integers(len(values), size=size))
    distinct, counts = sample.rename("value").value_counts()
    # That is the share of the sample that is seen only once (the Good-Turing estimate).
    return distinct, int((counts == 1).sum()) / size


class Guesser:
    """A hash table that never probes twice: a few guesses are wrong, so check every one."""

    def __init__(self, fingerprints: Array) -> None:
        bits = min((_SLOTS_PER_VALUE * len(fingerprints)).bit_length(), _MOST_SLOT_BITS)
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
