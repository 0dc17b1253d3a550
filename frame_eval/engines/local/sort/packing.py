"""A case's score as a 64-bit key that rises as the score falls, and back."""

import math
from typing import Any

import numpy as np

from frame_eval import threads
from frame_eval.formula.columns import LABEL, SCORE
from frame_eval.formula.operations import Array
from frame_eval.formula.term import Rows, Term, column

KEY = column("key", Rows.CASES)

# NumPy sorts floats faster than integers. Keys between these two bounds can be read as normal
# floats without changing their order.
LEAST_FLOAT = 0x0010_0000_0000_0000
_INFINITY = 0x7FF0_0000_0000_0000
_ONE = np.uint64(1)
# Floats of either sign fit in 63 bits if they are smaller than this.
_SMALL = 2.0**-514


class KeyPacker:
    """Makes the keys. Where the scores leave a bit free, the keys hold the labels too.

    That is the sign bit if no score is negative, or else the top bit of the exponent.

    NaN, the score of what was never retrieved, gets the keys just past those of the lowest score.
    """

    def __init__(self, columns: dict[Term, Array]) -> None:
        self._score = columns[SCORE]
        low, high, self.has_nan = _extremes(self._score)
        is_signed = low < 0 and LABEL in columns
        self._shrink = _exact_shrink(self._score, max(-low, high)) if is_signed else 0
        self._label = columns.get(LABEL) if low >= 0 or self._shrink else None
        packed = {SCORE} if self._label is None else {SCORE, LABEL}
        self.other_columns = {t: values for t, values in columns.items() if t not in packed}
        ends = np.array([high, low])
        if self._label is None:
            self.least, self.greatest = _flip((ends + 0.0).view(np.uint64)).tolist()
        else:
            highest, lowest = self._doubled(ends).tolist()
            self._top = np.uint64((highest + 1 + LEAST_FLOAT) % 2**64)
            self.least, self.greatest = LEAST_FLOAT, (int(self._top) - lowest) % 2**64
        self._last_scored = np.uint64(self.greatest)
        if self.has_nan:
            self.greatest += 2
        self.orders_as_floats = self.least >= LEAST_FLOAT and self.greatest < _INFINITY

    def keys(self, rows: slice, out: Array | None = None) -> Array:
        keys = self._keys_of_scores(rows, out)
        if self.has_nan:
            unscored = np.flatnonzero(np.isnan(self._score[rows]))
            label = False if self._label is None else self._label[rows][unscored]
            keys[unscored] = np.uint64(self.greatest) - np.asarray(label, np.uint64)
        return keys

    def _keys_of_scores(self, rows: slice, out: Array | None) -> Array:
        if self._label is None:
            bits = (self._score[rows] + 0.0).view(np.uint64)  # adding zero turns -0.0 into 0.0
            return _flip(bits, out)
        key = self._doubled(self._score[rows], out)
        key |= self._label[rows]
        np.subtract(self._top, key, out=key)
        return key

    def _doubled(self, score: Array, out: Array | None = None) -> Array:
        """Even integers that rise with the scores. Those of negative scores wrap around."""
        if self._shrink:
            score = score * self._shrink
            score += 0.0
            score = _signed(score.view(np.int64))
        doubled: Array = np.left_shift(score.view(np.uint64), _ONE, out=out)
        return doubled

    def columns(self) -> dict[Term, Array]:
        keys = np.empty(len(self._score), np.uint64)
        threads.parallel(lambda rows: self.keys(rows, keys[rows]), threads.chunks(len(keys)))
        return {KEY: keys, **self.other_columns}

    def unpack(self, keys: Array) -> dict[Term, Array]:
        """The columns that these keys hold. The scores overwrite the keys."""
        if not self.has_nan:
            return self._unpack_scores(keys)
        unscored = keys > self._last_scored
        columns = self._unpack_scores(keys)
        np.putmask(columns[SCORE], unscored, np.nan)
        return columns

    def _unpack_scores(self, keys: Array) -> dict[Term, Array]:
        spans = threads.chunks(len(keys))
        if self._label is None:
            threads.parallel(lambda rows: _flip(keys[rows], keys[rows]), spans)
            return {SCORE: keys.view(np.float64)}
        label = np.empty(len(keys), np.uint8)

        def unpack(rows: slice) -> None:
            key = np.subtract(self._top, keys[rows], out=keys[rows])
            np.bitwise_and(key.astype(np.uint8), 1, out=label[rows])
            if self._shrink:
                signed = key.view(np.int64)
                signed >>= 1
                np.divide(_signed(signed).view(float), self._shrink, out=key.view(float))
            else:
                key >>= _ONE

        threads.parallel(unpack, spans)
        return {SCORE: keys.view(np.float64), LABEL: label.view(bool)}


def _extremes(score: Array) -> tuple[float, float, bool]:
    """The least and the greatest score that is a number, and whether any is NaN."""

    def ends(rows: slice) -> tuple[Any, Any, bool]:
        values = score[rows]
        if math.isnan(low := values.min()):
            return np.fmin.reduce(values), np.fmax.reduce(values), True
        return low, values.max(), False

    chunks = threads.parallel(ends, threads.chunks(len(score)))
    scored = [chunk for chunk in chunks if not math.isnan(chunk[0])] or [(0, 0, True)]
    lows, highs, _ = zip(*scored, strict=True)
    return float(min(lows)), float(max(highs)), any(has_nan for *_, has_nan in chunks)


def _exact_shrink(score: Array, largest: float) -> float:
    """A power of 2 that frees a bit of every score and costs none a digit, or 0 if there is none.

    It brings the scores as near to zero as it can, so that the keys of the two signs lie close.
    """

    def least_doubled(rows: slice) -> int:
        doubled = score[rows].view(np.uint64) << _ONE  # without the sign
        doubled -= _ONE  # a zero wraps around, and is passed over
        return int(doubled.min()) + 1

    least_exponent = min(threads.parallel(least_doubled, threads.chunks(len(score)))) >> 53
    shrink = 2.0 ** -min(max(least_exponent - 1, 0), 1022)
    return shrink if largest * shrink < _SMALL else 0


def _signed(bits: Array) -> Array:
    """Turns the bits of floats into signed integers in the same order, or turns them back."""
    mask = bits >> 63
    mask &= 2**63 - 1
    mask ^= bits
    return mask


def _flip(bits: Array, out: Array | None = None) -> Array:
    """Turns the bits of floats into integers that rise as the floats fall, or turns them back.

    The bits of negative floats are in that order already, so only the others are inverted.
    """
    mask = bits >> np.uint64(63)
    mask -= _ONE
    mask >>= _ONE
    flipped: Array = np.bitwise_xor(bits, mask, out=mask if out is None else out)
    return flipped
