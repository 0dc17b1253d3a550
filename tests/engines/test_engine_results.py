"""Each method on DuckDB and Spark gives what it gives on Polars."""

import datetime
import math

import polars as pl
import pytest
from databases import check
from samples import (
    CALLS,
    SLOW_ON_SPARK,
    VARIATIONS,
    binary,
)

import frame_eval as fe


@pytest.mark.parametrize(
    ("engine", "name"),
    [("duckdb", name) for name in CALLS]
    + [("spark", name) for name in CALLS if name not in SLOW_ON_SPARK],
    indirect=["engine"],
)
def test_call(engine, name):
    data, method, label, score, options = CALLS[name]
    assert len(check(engine, data(), method, label, score, **options))


@pytest.mark.parametrize("name", VARIATIONS)
def test_variation(duckdb, name):
    data, method, label, score, options = VARIATIONS[name]
    assert len(check(duckdb, data(), method, label, score, **options))


@pytest.mark.parametrize("name", [name for name in CALLS if "every metric" not in name])
def test_call_on_no_rows(duckdb, name):
    data, method, label, score, options = CALLS[name]
    check(duckdb, data().clear(), method, label, score, **options)


def test_totals_of_no_rows(engine):
    found = check(engine, binary().clear(), "roc_auc", "y", ["p", "q"], by=fe.rollup("g"))
    assert found["n"].to_list() == [0, 0]


def test_extreme_scores(engine):
    scores = [math.inf, 1e300, 2.0, 1.0, 1 - 2**-53, 5e-324, 0.0, -0.0, -1e-300, -1e300, -math.inf]
    data = pl.DataFrame({"y": [1, 0, 1, 1, 0, 1, 0, 1, 0, 1, 0], "p": scores})
    found = check(engine, data, "roc", "y", "p")
    assert str(found["threshold"][7]) == "0.0"


def test_a_light_tail_keeps_its_digits(engine):
    data = pl.DataFrame({"y": [0, 0, 0], "p": [0.9, 0.2, 0.20001], "w": [1e30, 1e-5, 2e-5]})
    found = engine.call(data, "sweep", "y", "p", weight="w")
    assert found["tn"].to_list() == [1e-5 + 2e-5, 1e-5, 0]


def test_types_of_keys_and_labels(engine):
    data = pl.DataFrame(
        {
            "day": [datetime.date(2024, 1, 2), None, datetime.date(2023, 5, 6)] * 2,
            "flag": [True, False] * 3,
            "y": pl.Series([-1, 1, 1, 1, -1, -1], dtype=pl.Int8),
            "p": pl.Series([0.1, 0.7, 0.3, 0.9, 0.8, 0.2]).cast(pl.Decimal(4, 2)),
        }
    )
    check(engine, data, "confusion", "y", "p", by=["day", "flag"], threshold=0.7)


@pytest.mark.parametrize(
    ("labels", "pos_label"),
    [
        ([True, True], None),
        ([True, False], False),
        ([1.0, 1.0], None),
        (["a", "a"], "a"),
        ([2, 7], 2),
        *((pl.Series([0, 1], dtype=dtype), None) for dtype in (pl.UInt8, pl.UInt16, pl.UInt64)),
    ],
)
def test_labels_of_a_confusion_matrix(duckdb, labels, pos_label):
    data = pl.DataFrame({"y": labels, "p": [0.2, 0.8]})
    check(duckdb, data, "confusion", "y", "p", pos_label=pos_label)


def test_nan_is_a_key_between_the_numbers_and_null(engine):
    data = pl.DataFrame({"g": [None, math.nan, 2.0] * 2, "y": [0, 0, 1, 1, 1, 0], "p": range(6)})
    found = engine.call(data, "roc_auc", "y", "p", by="g")
    assert str(found.select("g", "roc_auc").rows()) == "[(2.0, 0.0), (nan, 1.0), (None, 1.0)]"


def test_odd_names_and_values(engine):
    key, label, score = 'a.b `c` "d" ${x} {0}', "it's; --", "${env:HOME} \\n"
    yes = "${y} {rows} 'q' \\ %s"
    data = pl.DataFrame(
        {key: ["x", "x"], label: [yes, "no"], score: [0.9, 0.1], "score": [0.1, 0.9]}
    )
    options = {"by": [key, "score"], "pos_label": yes, "metrics": {"key_1": "tp", "{}": "auc"}}
    check(engine, data, "metrics", label, [score, "score"], **options)
