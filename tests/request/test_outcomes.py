"""`fe.outcomes` gives the results of the rows that its counts stand for."""

import polars as pl
import pytest
from frames import as_kind, assert_same, call, columns_of

import frame_eval as fe

COUNTED = pl.DataFrame(
    {
        "g": list("aaaabbbbc"),
        "p": [0.9, 0.6, 0.3, 0.1, 0.8, 0.6, 0.6, 0.2, 0.5],
        "q": [0.7, 0.8, 0.1, 0.2, 0.9, 0.3, 0.6, 0.4, 0.5],
        "hits": [9, 4, 0, 1, 12, 3, 2, 2, 0],
        "misses": [1, 5, 7, 20, 0, 4, 6, 11, 0],
    }
)
ROWS = pl.DataFrame(
    [
        (g, p, q, y)
        for g, p, q, hits, misses in COUNTED.rows()
        for y in [True] * hits + [False] * misses
    ],
    ["g", "p", "q", "y"],
    orient="row",
)
OUTCOMES = fe.outcomes("hits", "misses")


@pytest.mark.parametrize(
    ("method", "score", "options"),
    [
        ("metrics", ["p", "q"], {"by": fe.rollup("g"), "ci": 0.9}),
        ("metrics", "p", {"cluster": "q", "metrics": ["brier", "recall"], "ci": 0.9}),
        ("metrics", "p", {"class_col": "g"}),
        ("metrics", "p", {"per": "g"}),
        ("compare", ["p", "q"], {}),
        ("compare_groups", "p", {"across": "g"}),
        ("roc", "p", {"by": "g", "ci": 0.9}),
        ("confusion", "p", {}),
        ("classification_report", "p", {}),
        ("calibration", "p", {"ci": 0.9}),
        ("gains", "p", {"bins": 3}),
        ("choose_threshold", "p", {"maximize": "f1"}),
        ("fit_calibration", "p", {}),
    ],
)
def test_every_result_is_that_of_the_expanded_rows(kind, method, score, options):
    expected = call(ROWS, "polars", method, "y", score, **options)
    assert_same(call(COUNTED, kind, method, OUTCOMES, score, **options), expected, 1e-7)


def test_every_way_to_compute_a_metric(measure):
    options = {"metrics": {"auc": "roc_auc", "tp": "tp", "loss": "log_loss"}, "by": "g"}
    found = measure(COUNTED.head(8), OUTCOMES, "p", **options)
    expected = columns_of(ROWS.eval.metrics("y", "p", **options))
    assert_same(found, {name: expected[name] for name in ("auc", "tp", "loss")})


def test_groups_that_polars_forms():
    found = COUNTED.head(8).group_by("g").eval.roc_auc(OUTCOMES, pl.col("p") * 2)
    assert_same(columns_of(found), columns_of(ROWS.eval.roc_auc("y", "p", by="g")))


@pytest.mark.parametrize(
    ("bad", "message"),
    [(-1, "fe.outcomes takes whole"), (0.5, "fe.outcomes takes whole"), (None, "missing .* 1 row")],
)
def test_bad_counts(kind, duckdb, bad, message):
    for name in ("hits", "misses"):
        data = COUNTED.with_columns(COUNTED[name].cast(pl.Float64).scatter(1, bad))
        with pytest.raises(fe.EvalError, match=message):
            call(data, kind, "roc_auc", OUTCOMES, "p")
        with pytest.raises(Exception, match=message):
            duckdb.call(data, "roc_auc", OUTCOMES, "p")


def test_a_row_with_one_null_count_is_dropped_whole(kind):
    data = COUNTED.with_columns(COUNTED["misses"].clone().scatter(0, None))
    found = call(data, kind, "roc_auc", OUTCOMES, "p", missing="drop")
    assert_same(found, call(COUNTED[1:], kind, "roc_auc", OUTCOMES, "p") | {"n_dropped": [1]})


@pytest.mark.parametrize(
    ("label", "score", "options", "message"),
    [
        (OUTCOMES, "p", {"weight": "q"}, "Leave weight out"),
        (OUTCOMES, "p", {"pos_label": 0}, "Leave pos_label out"),
        (OUTCOMES, {0: "p", 1: "q"}, {}, "class_col"),
        (fe.outcomes("g", "misses"), "p", {}, "not numbers"),
    ],
)
def test_refusals(kind, label, score, options, message):
    with pytest.raises(fe.EvalError, match=message):
        as_kind(COUNTED, kind).eval.metrics(label, score, **options)


def test_an_empty_frame(kind):
    assert call(COUNTED.clear(), kind, "roc_auc", OUTCOMES, "p")["n"] == [0]
