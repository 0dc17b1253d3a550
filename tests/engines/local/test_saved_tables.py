"""A saved table matches the groups that it was made for, and no others."""

import datetime as dt
import io

import pandas as pd
import polars as pl
import pytest
from frames import as_kind, assert_same, call, columns_of, predictions

import frame_eval as fe

FRAME = predictions(600)


def recall_by_key(keys, table, kind):
    frame = as_kind(pl.DataFrame({"g": keys, "y": 1, "p": 0.5}), kind)
    found = columns_of(frame.eval.recall("y", "p", by="g", threshold=table))
    return dict(zip(found["g"], found["recall"], strict=True))


@pytest.mark.parametrize(
    "keys", [("007", "010"), ("1.50", "2.50"), ("TRUE", "FALSE"), ("2024-01-01", "2024-01-02")]
)
def test_a_new_key_matches_nothing_and_unmatches_nothing(keys, kind):
    text = f"g,threshold\n{keys[0]},0.1\n{keys[1]},0.9\n,0.2\n"
    table = pl.read_csv(text.encode(), try_parse_dates=True)
    assert table["g"].dtype != pl.String
    found = recall_by_key([*keys, "!new", "unknown", None], table, kind)
    assert found == {keys[0]: 1, keys[1]: 0, "!new": None, "unknown": None, None: 1}


def test_two_keys_that_read_as_one_number_are_refused(kind):
    table = pl.DataFrame({"g": [7], "threshold": [0.1]})
    assert recall_by_key(["007", "08", "8"], table, kind) == {"007": 1, "08": None, "8": None}
    with pytest.raises(fe.EvalError, match="'007', '7' apart"):
        recall_by_key(["007", "7"], table, kind)


@pytest.mark.parametrize("key", ["NA", "None", "null", ""])
@pytest.mark.parametrize("other", ["EU", "1", "n/a"])
def test_a_key_that_the_reader_made_null_is_named(key, other, kind):
    text = f"g,threshold\n{key},0.1\n{other},0.9\n"
    with pytest.raises(fe.EvalError, match=f"{key!r}.*keep_default_na"):
        recall_by_key([key, other], pd.read_csv(io.StringIO(text)), kind)
    table = pd.read_csv(io.StringIO(text), keep_default_na=False)
    assert recall_by_key([key, other], table, kind) == {key: 1, other: 0}


def test_padded_numbers_match_what_the_reader_made_of_them(kind):
    table = pd.read_csv(io.StringIO("g,threshold\n 1,0.1\n2 ,0.9\n"))
    assert recall_by_key([" 1", "2 "], table, kind) == {" 1": 1, "2 ": 0}


READERS = [pl.read_csv, pd.read_csv, lambda file: pd.read_csv(file, keep_default_na=False)]


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("key", ["g", "h", "flag"])
def test_empty_rows_are_ignored(read, key):
    def saved(table):
        return read(io.StringIO(table.write_csv() + ("," * (table.width - 1) + "\n") * 2 + "\n"))

    frame = FRAME.with_columns(flag=pl.col("h") == 1)
    fits = frame.eval.fit_calibration("y", ["q"], by=fe.rollup(key))
    found, expected = (call(frame, "polars", "calibrate", "q", t) for t in (saved(fits), fits))
    assert found["q_calibrated"] == pytest.approx(expected["q_calibrated"])
    frame = frame.with_columns(pl.col("q").round(2))
    table = frame.eval.choose_threshold("y", ["q"], by=fe.rollup(key), maximize="f1")
    found = frame.eval.f1("y", ["q"], by=fe.rollup(key), threshold=saved(table))
    assert found["f1"].equals(table["f1"])


def test_a_misspelt_key_is_named(kind):
    fits = FRAME.eval.fit_calibration("y", "q", by=fe.rollup("g"))
    with pytest.warns(fe.EvalWarning, match="'West ' in the frame and 'west' in the calibration"):
        call({"g": ["West ", "north"], "q": [0.5, 0.5]}, kind, "calibrate", "q", fits)
    with pytest.warns(fe.EvalWarning, match="'A' in the frame and 'a' in the threshold"):
        assert recall_by_key(["A"], pl.DataFrame({"g": ["a"], "threshold": 0.1}), kind) == {
            "A": None
        }


@pytest.mark.parametrize(
    ("key", "raw"),
    [
        (pl.date(2024, "h", 1), [dt.date(2024, 1, 9)]),
        (pl.date(2024, "h", 1), [dt.date(2024, 1, day) for day in (1, 2, 3)]),
        (pl.col("h") * 10, [10, 14, 23]),
    ],
)
def test_a_key_that_was_not_derived_again_is_named(key, raw, kind):
    fits = FRAME.eval.fit_calibration("y", "q", by=fe.rollup(key.alias("k")))
    with pytest.warns(fe.EvalWarning, match="of 'k'.*derived"):
        call(pl.DataFrame({"k": raw, "q": 0.5}), kind, "calibrate", "q", fits)


@pytest.mark.parametrize(
    "knots",
    [
        [(0.2, 0.1), (0.8, 0.4), (0.2, 0.2), (0.8, 0.9)],
        [(0.1, 0.1), (0.7, 0.4), (0.2, 0.6), (0.8, 0.9)],
        [(0.1, 0.1), (0.7, 0.4), (None, None)],
    ],
    ids=["same scores", "other scores", "one has no fit"],
)
def test_isotonic_fits_of_equal_size_are_not_mixed(knots):
    table = pl.DataFrame(knots, schema=["score", "probability"], orient="row")
    with pytest.raises(fe.EvalError, match="several fits"):
        FRAME.eval.calibrate("q", table.select(pl.lit("isotonic").alias("method"), pl.all(), n=40))


def test_knots_that_a_file_rounded_together_are_one_fit():
    knots = {"score": [0.0, 0.5, 0.5, 1.0], "probability": [0.2, 0.2, 0.6, 0.6]}
    table = pl.DataFrame({"method": "isotonic", "n": 40, **knots})
    found = call({"q": [0.4, 0.7]}, "polars", "calibrate", "q", table)
    assert_same(found, {"q_calibrated": [0.2, 0.6]})


def test_subtotal_thresholds_follow_their_keys_in_any_order():
    table = FRAME.eval.choose_threshold("y", "p", by=fe.cube("g", "h"), maximize="f1")
    moved = table.select("h", pl.exclude("h"))
    filled = table.with_columns(pl.col("g").fill_null("All"))
    for saved, keys in ((table, "hg"), (moved, "gh"), (filled, "hg")):
        found = FRAME.eval.f1("y", "p", by=fe.cube(*keys), threshold=saved)
        assert found.sort("g", "h")["f1"].equals(table.sort("g", "h")["f1"])
    with pytest.raises(fe.EvalError, match="grouping_id does not fit"):
        FRAME.eval.f1("y", "p", by=fe.cube("h", "g"), threshold=moved)


def test_a_calibration_table_with_moved_keys_is_refused():
    fits = FRAME.eval.fit_calibration("y", "q", by=fe.rollup("g", "h"))
    with pytest.raises(fe.EvalError, match="grouping_id does not fit"):
        FRAME.eval.calibrate("q", fits.select("h", pl.exclude("h")))


def test_an_infinite_threshold_that_json_lost_is_refused():
    frame = pl.DataFrame({"y": [0, 0, 1], "p": [0.9, 0.8, 0.1]})
    text = frame.eval.choose_threshold("y", "p", maximize="accuracy").write_json()
    for read in (pl.read_json, pd.read_json):
        with pytest.raises(fe.EvalError, match="JSON"):
            frame.eval.accuracy("y", "p", threshold=read(io.StringIO(text)))
