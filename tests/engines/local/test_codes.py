"""Numbering the keys of a long column, down each path."""

import datetime as dt
import math
from unittest import mock

import numpy as np
import polars as pl
import pytest
from frames import tiny_chunks
from polars.testing import assert_frame_equal

from frame_eval.engines.local import codes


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


def two_rows_a_user(users):
    i = np.arange(2 * users)
    frame = pl.DataFrame(
        {"user": i // 2, "item": (i // 2 * 7) % users, "y": i % 2, "p": i / len(i)}
    )
    return frame.with_columns(pl.col("user", "item").cast(pl.String))


def test_pairs_of_codes_do_not_wrap_in_32_bits():
    large = np.array([70_000], np.int32)
    assert codes.pair_codes(large, large, 80_000).tolist() == [70_000 * 80_001]


def test_two_keys_with_over_2_to_the_31_combinations_keep_their_values():
    frame = two_rows_a_user(47_000)
    expected = frame.group_by("user", "item").agg(pl.col("p").mean()).sort("user", "item")
    found = frame.eval.metrics("y", "p", by=["user", "item"], metrics={"p": "mean_score"})
    assert_frame_equal(found.select(expected.columns), expected)


@pytest.mark.parametrize("units", [{"per": "item"}, {"cluster": "item", "ci": 0.9}])
def test_groups_times_units_may_pass_2_to_the_31(units):
    found = two_rows_a_user(47_000).eval.roc_auc("y", "p", by="user", **units)
    assert found["roc_auc"].to_list() == [1] * 47_000
