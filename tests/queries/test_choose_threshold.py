"""Choosing thresholds, and using the table on other rows."""

import datetime as dt
import math

import brute_force as brute
import pandas as pd
import polars as pl
import pytest
from animals import LABELS, SCORES, animals
from frames import ROOT, as_kind, assert_same, call, columns_of, predictions, tiny_chunks
from generated import REALS, frames, rows_by_group
from hypothesis import given
from hypothesis import strategies as st

import frame_eval as fe

FRAME = predictions().with_columns(pl.col("p", "q").round(3))
GOALS = [
    ({"maximize": "youden_j"}, lambda m: m["youden_j"]),
    ({"minimize": fe.metrics.cost(1, 5)}, lambda m: -m["cost"]),
    (
        {"maximize": "recall", "at_least": {"precision": 0.6}},
        lambda m: m["recall"] if (m["precision"] or 0) >= 0.6 else None,
    ),
    (
        {"maximize": "tp", "at_most": {"alert_rate": 0.25}},
        lambda m: m["tp"] if m["alert_rate"] <= 0.25 else None,
    ),
]


@pytest.mark.parametrize(("goal", "merit"), GOALS)
@given(frame=frames(REALS, st.integers(1, 3)), weight=st.sampled_from([None, "w"]))
def test_the_best_and_then_the_highest_threshold_wins(frame, weight, goal, merit):
    expected = []
    for rows in rows_by_group(frame, weight):
        merits = [
            (merit(brute.count_metrics(rows, t)), t) for t in [math.inf, *brute.thresholds(rows)]
        ]
        expected.append(max((pair for pair in merits if pair[0] is not None), default=(0, None))[1])
    with tiny_chunks():
        table = frame.eval.choose_threshold("y", "p", by="g", weight=weight, **goal)
    assert table["threshold"].to_list() == expected
    assert table["feasible"].to_list() == [t is not None for t in expected]
    again = frame.eval.metrics(
        "y", "p", by="g", weight=weight, threshold=table, metrics=["tp", "tn"]
    )
    assert again.select("tp", "tn").equals(table.select("tp", "tn"))


KEYS = {
    "text": pl.when(pl.col("g") != "west").then("g"),
    "digits": pl.format("0{}", "h"),
    "integer": pl.when(pl.col("w") > 0).then("w"),
    "boolean": pl.when(pl.col("w") > 0).then(pl.col("h") == 1),
    "date": pl.date(2024, "h", 1),
    "zoned": pl.datetime(2024, pl.col("h") * 3, 1, time_zone="Europe/Paris"),
    "enum": pl.col("g").cast(pl.Enum(["west", "south", "north"])),
}


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("by", ["key", fe.rollup("key")], ids=["plain", "rollup"])
def test_the_table_survives_saving(key, by, kind, tmp_path):
    frame, path = as_kind(FRAME.with_columns(key=KEYS[key]), kind), tmp_path / "table"
    table = frame.eval.choose_threshold("y", ["p", "q"], by=by, maximize="f1")
    if kind == "pandas":
        table.to_csv(path)
        copies = [pd.read_csv(path), pl.read_csv(path)]
    else:
        table.lazy().collect().write_csv(path)
        copies = [pd.read_csv(path), pl.read_csv(path), pl.read_csv(path, try_parse_dates=True)]
        table.lazy().collect().write_parquet(path)
        copies.append(pl.scan_parquet(path))
    for saved in (table, *copies):
        found = frame.eval.f1("y", ["p", "q"], by=by, threshold=saved)
        assert_same(columns_of(found), {"f1": columns_of(table)["f1"]})


def test_the_first_stored_format_still_opens():
    table = pl.read_csv(ROOT / "tests/data/thresholds_format_1.csv")
    rows = pl.DataFrame(
        {"day": [dt.date(2024, 1, d) for d in (1, 1, 2, 3)], "y": 1, "p": [0.2, 0.4, 0.9, 0.9]}
    )
    assert rows.eval.recall("y", ["p"], by="day", threshold=table)["recall"].to_list() == [
        0.5,
        0,
        None,
    ]


def test_a_group_with_no_threshold_keeps_its_row(kind):
    table = FRAME.filter(pl.col("g") != "south").eval.choose_threshold(
        "y", "p", by="g", maximize="f1"
    )
    found = call(
        FRAME,
        kind,
        "metrics",
        "y",
        "p",
        by=["g", "h"],
        threshold=table,
        metrics=["tp", "f1", "auc"],
        ci=0.9,
        resamples=20,
    )
    for name in ("tp", "f1", "f1_low"):
        assert [value is None for value in found[name]] == [g == "south" for g in found["g"]]
    assert None not in found["auc"]


def test_a_threshold_for_each_class():
    frame = animals()
    table = frame.eval.choose_threshold(LABELS, SCORES, by="g", maximize="f1")
    found = frame.eval.f1(LABELS, SCORES, by="g", threshold=table, average=None)
    assert found["f1"].equals(table["f1"])


@pytest.mark.parametrize("by", ["g", fe.rollup("g")], ids=["plain", "rollup"])
def test_one_label_takes_a_table_as_each_class_against_the_rest(by):
    frame = animals()
    table = frame.eval.choose_threshold("y", SCORES, by="g", maximize="f1")
    flags = {name: pl.col("y") == name for name in SCORES}
    options = {"by": by, "threshold": table, "average": None, "ci": 0.9}
    options["metrics"] = ["f1", "recall", "accuracy", "mcc", "tn", "roc_auc"]
    for more in ({}, {"cluster": pl.int_range(pl.len()) % 20}):
        found, expected = (frame.eval.metrics(y, SCORES, **options, **more) for y in ("y", flags))
        assert_same(columns_of(found), columns_of(expected))


@pytest.mark.parametrize("method", ["f1", "accuracy", "confusion", "classification_report"])
def test_one_label_takes_no_table_where_classes_are_pooled(method):
    table = animals().eval.choose_threshold("y", SCORES, maximize="f1")
    with pytest.raises(fe.EvalError, match=r"top score.*average=None"):
        getattr(animals().eval, method)("y", SCORES, threshold=table)


def test_a_table_that_does_not_fit_is_refused():
    table = FRAME.eval.choose_threshold("y", ["p"], by="g", maximize="f1")
    for score, options, words in [
        ("p", {"threshold": table}, "a row for each 'g'"),
        ("q", {"threshold": table, "by": "g"}, "model in the threshold table 'q'"),
        ("p", {"threshold": pl.concat([table, table]), "by": "g"}, "several rows"),
    ]:
        with pytest.raises(fe.EvalError, match=words):
            FRAME.eval.f1("y", score, **options)


def test_a_tables_key_counts_wherever_it_stands():
    last, indexed = (
        pl.DataFrame({"threshold": [0.4], "h": [2]}),
        pd.DataFrame({"h": [2], "threshold": [0.4]}).set_index("h"),
    )
    expected = FRAME.filter(h=2).eval.f1("y", "p", threshold=0.4)["f1"].item()
    for table in (last, indexed):
        assert FRAME.eval.f1("y", "p", by="h", threshold=table)["f1"].to_list() == [None, expected]


def test_net_benefit_needs_probabilities():
    with pytest.raises(fe.EvalError, match="net_benefit needs probabilities"):
        FRAME.eval.choose_threshold("y", pl.col("p") * 10, maximize="net_benefit")


def test_a_lazy_table_is_read_only_with_the_frame():
    reads = []
    rows = FRAME.lazy().map_batches(lambda frame: reads.append(1) or frame)
    table = rows.eval.choose_threshold("y", "p", by="g", maximize="f1")
    plan = FRAME.lazy().eval.f1("y", "p", by="g", threshold=table)
    assert reads == []
    assert plan.collect()["f1"].equals(table.collect()["f1"])


def test_a_nan_key_matches_through_pandas():
    frame = pl.DataFrame({"g": [1.0, math.nan] * 2, "y": [1, 1, 1, 1], "p": [0.2, 0.4, 0.6, 0.8]})
    saved = pd.DataFrame({"g": [1.0, math.nan], "threshold": [0.1, 0.5]})
    assert frame.eval.recall("y", "p", by="g", threshold=saved)["recall"].to_list() == [1, 0.5]
