"""A saved table matches the groups that it was made for, and no others."""

import io

import pandas as pd
import polars as pl
import pytest
from frames import as_kind, columns_of

import frame_eval as fe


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
