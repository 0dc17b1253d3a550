"""Classes come in the order that was declared, and rows that were dropped are counted."""

import pandas as pd
import polars as pl
import pytest
from frames import KINDS

import frame_eval as fe

LEVELS = ["low", "mid", "high"]
RATED = pl.DataFrame(
    {
        "y": pl.Series(["high", "low", "mid", "low"], dtype=pl.Enum(LEVELS)),
        "guess": ["mid", "low", "high", "low"],
        "is_right": [0, 1, 0, 1],
        "p": [0.1, 0.9, 0.4, 0.7],
    }
)


@pytest.fixture(params=["polars", "lazy", "pandas", "duckdb"])
def rated(request):
    """Calls a method on each kind of frame that has a type with an order. Spark has none."""
    if request.param == "duckdb":
        return lambda *a, **k: request.getfixturevalue("duckdb").call(RATED, *a, **k)
    if request.param == "pandas":
        frame = pd.DataFrame(RATED.to_dict(as_series=False))
        frame["y"] = pd.Categorical(frame["y"], LEVELS, ordered=True)
        return lambda method, *a, **k: getattr(fe.evaluate(frame), method)(*a, **k)
    frame = RATED.lazy() if request.param == "lazy" else RATED
    return lambda method, *a, **k: getattr(frame.eval, method)(*a, **k).lazy().collect()


def test_confusion_keeps_the_declared_order(rated):
    found = rated("confusion", "y", prediction="guess")
    assert list(found["actual"]) == [level for level in LEVELS for _ in LEVELS]
    assert list(found["predicted"]) == LEVELS * 3
    assert list(found["count"]) == [2, 0, 0, 0, 0, 1, 0, 1, 0]


def test_rows_per_class_keep_the_declared_order(rated):
    found = rated("recall", "y", prediction="guess", average=None)
    assert (list(found["class_label"]), list(found["recall"])) == (LEVELS, [1, 0, 0])


@pytest.mark.parametrize(("method", "options"), [("brier", {"average": None}), ("sweep", {})])
def test_long_rows_keep_the_declared_order(rated, method, options):
    found = rated(method, "is_right", "p", class_col="y", **options)
    assert list(dict.fromkeys(found["class_label"])) == LEVELS


@pytest.mark.parametrize("names", [("False", "True"), ("false", "true"), (False, True)])
def test_boolean_classes_written_as_text(ask, names):
    data = pl.DataFrame({"y": [False, True, True, False], "yes": [0.1, 0.8, 0.3, 0.4]})
    data, scores = data.with_columns(no=1 - pl.col("yes")), {names[0]: "no", names[1]: "yes"}
    assert ask(data, "roc_auc", "y", scores)["roc_auc"] == [0.75]


# Spark is slow to plan a comparison, and the tests of intervals on engines check its count.
@pytest.mark.parametrize("ask", [*KINDS, "duckdb"], indirect=True)
def test_compare_counts_the_rows_that_either_model_lacks(ask):
    data = pl.DataFrame(
        {
            "g": list("aaaabb"),
            "y": [0, 1, 0, 1, 0, 1],
            "old": [None, 0.2, 0.3, 0.4, 0.5, 0.6],
            "new": [0.1, 0.2, 0.3, None, None, None],
        }
    )
    found = ask(data, "compare", "y", ["old", "new"], by="g", metrics="auc", missing="drop")
    assert (found["n"], found["n_dropped"]) == ([2, 0], [2, 2])
