"""Numbering the keys of a long column, down each path."""

import datetime as dt
import math
from unittest import mock

import numpy as np
import polars as pl
import pytest
from frames import tiny_chunks

from frame_eval.engines.local.cases import codes


@pytest.mark.parametrize(
    ("keys", "distinct"),
    [
        (["b", None, "a", "b", ""], ["", "a", "b", None]),
        ([1.5, math.nan, 0.0, -0.0, None, math.nan], [0.0, 1.5, math.nan, None]),
        ([None, True, False], [False, True, None]),
        ([dt.date(2024, 2, 1), dt.date(2024, 1, 1)], [dt.date(2024, 1, 1), dt.date(2024, 2, 1)]),
        (
            pl.Series(["a", None, "b"], dtype=pl.Enum(["b", "a"])),
            pl.Series(["b", "a", None], dtype=pl.Enum(["b", "a"])),
        ),
        (["a"], ["a"]),
        ([None], [None]),
    ],
)
def test_keys_that_come_in_runs(keys, distinct):
    values = pl.Series(keys).gather(np.repeat(np.arange(len(keys)), 300))
    with tiny_chunks():
        assert codes._comes_in_runs(values)
        found, named = codes.encode(values)
    assert named.equals(pl.Series(distinct))
    assert named.gather(found).equals(values)


def test_more_keys_than_the_first_sample_holds_are_still_guessed():
    values = pl.Series(np.random.default_rng(0).integers(5000, size=300_000)).cast(pl.String)
    with mock.patch.object(codes, "Guesser", wraps=codes.Guesser) as guesser:
        found, named = codes.encode(values)
    assert guesser.called
    assert named.equals(values.unique().sort())
    assert named.gather(found).equals(values)
