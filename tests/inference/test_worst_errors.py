"""`worst_errors`, against a stable sort of every row's loss."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from frames import assert_same, call, predictions, tiny_chunks
from scipy.special import log_softmax

import frame_eval as fe


def tied(rows=3000):
    frame = predictions(rows).with_columns(pl.col("p", "q").round(2).clip(0.01, 0.99))
    key = pl.when(pl.col("id") % 500 > 0).then("g")  # a small group, with a null key
    return frame.with_row_index("id").with_columns(g=key, a=pl.col("w") + 0.5)


def loss(score):
    return -(pl.when(pl.col("y") == 1).then(score).otherwise(1 - pl.col(score))).log()


def expected(frame, value, k, by=None, score="p", threshold=0.5):
    flagged, y = pl.col(score) >= threshold, pl.col("y") == 1
    error = pl.when(flagged & ~y).then(pl.lit("fp")).when(y & ~flagged).then(pl.lit("fn"))
    rows = frame.with_columns(loss=value, error=error).drop_nulls("loss")
    rows = rows.sort("loss", descending=True, maintain_order=True)
    if by is not None:
        rows = rows.sort(by, nulls_last=True, maintain_order=True)
    is_worst = pl.int_range(pl.len()).over(by or pl.lit(0)) < k
    return rows.filter(is_worst).to_dict(as_series=False)


@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("k", [1, 9, 5000])
def test_the_greatest_losses_with_ties_in_the_frames_order(kind, by, k):
    with tiny_chunks(500):
        found = call(tied(), kind, "worst_errors", "y", "p", k=k, by=by, threshold=0.9)
    wanted = expected(tied(), loss("p"), k, by, threshold=0.9)
    assert list(found) == list(wanted)
    assert_same(found, wanted)


def test_what_the_second_model_broke_in_money(kind):
    frame = tied().with_columns(
        p=pl.when(pl.col("id") % 3 > 0).then("p"),
        q=pl.when(pl.col("id") % 5 > 0).then("q"),
        a=pl.when(pl.col("id") % 7 > 0).then(pl.col("id").sqrt()),
    )
    found = call(frame, kind, "worst_errors", "y", ["p", "q"], amount="a", by="g", missing="drop")
    assert_same(found, expected(frame, (loss("q") - loss("p")) * pl.col("a"), 20, "g", "q"))


def test_each_group_is_judged_at_its_own_threshold():
    table = pl.DataFrame({"h": [1, 2], "threshold": [0.005, 0.995]})
    found = call(tied(), "polars", "worst_errors", "y", "p", by="h", threshold=table)
    own = pl.when(pl.col("h") == 1).then(0.005).otherwise(0.995)
    assert_same(found, expected(tied(), loss("p"), 20, "h", threshold=own))


def test_classes_from_a_logit_for_each(kind):
    rng, classes = np.random.default_rng(0), np.array(["cat", "dog", "owl"])
    logits, actual = rng.normal(0, 30, (50, 3)), rng.integers(0, 3, 50)
    frame = pl.DataFrame(
        {"y": classes[actual], **dict(zip(classes.tolist(), logits.T, strict=True))}
    )
    found = call(frame, kind, "worst_errors", "y", fe.logits({c: c for c in classes.tolist()}), k=4)
    losses = -log_softmax(logits, axis=1)[np.arange(50), actual]
    worst = np.argsort(-losses)[:4]
    assert_same(found, {"loss": losses[worst], "predicted": classes[logits[worst].argmax(1)]})


def test_pandas_keeps_its_index_and_dtypes():
    columns = {
        "y": pd.array([0, 1, 1], "Int8"),
        "p": [0.6, 0.9, 0.1],
        7: pd.Categorical(list("aba")),
    }
    frame = pd.DataFrame(columns, index=pd.Index(["x", "y", "x"], name="id"))
    found = frame.eval.worst_errors("y", "p", k=2)
    pd.testing.assert_frame_equal(found.iloc[:, :3], frame.iloc[[2, 0]], check_column_type=False)
    assert list(frame) == ["y", "p", 7]


@pytest.mark.parametrize("by", [None, "h"])
def test_no_rows(kind, by):
    found = call(tied().clear(), kind, "worst_errors", "y", "p", by=by)
    assert found == {name: [] for name in [*tied().columns, "loss", "error"]}


@pytest.mark.parametrize(
    ("label", "score", "options", "words"),
    [
        ("y", "p", {"k": 0}, "k must be"),
        ("y", "a", {}, "needs probabilities"),
        ("y", "p", {"amount": "g"}, "amount column 'g' holds text"),
        ("y", ["p", "q", "a"], {}, "one model, or two"),
        ("y", "p", {"by": fe.rollup("g")}, "no subtotals"),
        (None, "p", {}, "needs labels"),
        (fe.outcomes("y", "w"), "p", {}, "one true label"),
        (fe.soft("q"), "p", {}, "one true label"),
        ({"u": "y", "v": "y"}, {"u": "p", "v": "q"}, {}, "one true label"),
    ],
)
def test_bad_requests_are_refused(label, score, options, words):
    with pytest.raises(fe.EvalError, match=words):
        tied().eval.worst_errors(label, score, **options)


def test_a_column_of_the_frame_is_never_overwritten(kind):
    with pytest.raises(fe.EvalError, match="adds a column 'loss'"):
        call(tied().rename({"a": "loss"}), kind, "worst_errors", "y", "p")


def test_it_is_refused_on_a_group_by_and_in_sql(duckdb):
    with pytest.raises(fe.EvalError, match="with by="):
        tied().group_by("g").eval.worst_errors("y", "p")
    with pytest.raises(fe.EvalError, match="worst_errors does not run on DuckDB"):
        duckdb.call(tied(), "worst_errors", "y", "p")
