"""Values against brute force and scikit-learn, down every path of the sweep."""

import contextlib
import math

import brute_force as brute
import numpy as np
import polars as pl
import pytest
from frames import (
    assert_same,
    binary_metrics,
    call,
    predictions,
    registered,
    tiny_chunks,
    weighing_copies,
)
from generated import POSITIVE, PROBABILITIES, REALS, frames, rows_by_group
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

import frame_eval as fe

RANKING = registered("ranking") | {"interpolated_ap_11": fe.metrics.interpolated_ap(11)}
PROBABILITY = registered("probability") | {"ece_4_quantile": fe.metrics.ece(4, "quantile")}
paths = pytest.mark.parametrize(
    "chunks", [contextlib.nullcontext, tiny_chunks], ids=["whole", "split"]
)
weighings = pytest.mark.parametrize("weight", [None, "w"])


def check(frame, weight, chunks, metrics, reference, kind="polars", **options):
    with chunks():
        found = call(
            frame, kind, "metrics", "y", "p", by="g", weight=weight, metrics=metrics, **options
        )
    expected = [reference(rows) for rows in rows_by_group(frame, weight)]
    assert_same(found, {name: [values[name] for values in expected] for name in metrics})


@paths
@weighings
@given(frame=st.one_of(frames(REALS), frames(POSITIVE)), threshold=REALS)
def test_ranking_and_count_metrics(frame, threshold, weight, chunks):
    def reference(rows):
        return brute.ranking_metrics(rows) | brute.count_metrics(rows, threshold)

    metrics = RANKING | registered("count")
    if threshold == math.inf:  # the one threshold outside [0, 1) at which it is defined
        del metrics["net_benefit"]
    check(frame, weight, chunks, metrics, reference, threshold=threshold)


@paths
@weighings
@given(frame=frames())
def test_probability_metrics(frame, weight, chunks):
    metrics = weighing_copies(PROBABILITY) if weight else PROBABILITY
    check(frame, weight, chunks, metrics, brute.probability_metrics)


@weighings
@pytest.mark.parametrize("kind", ["polars", "lazy"])
@given(frame=frames())
def test_metrics_that_need_no_sort(frame, weight, kind):
    def reference(rows):
        return brute.probability_metrics(rows) | brute.count_metrics(rows, 0.5)

    streaming = {name: name for name in ("log_loss", "brier", "brier_skill", "ece", "mce")}
    check(frame, weight, tiny_chunks, streaming | registered("count"), reference, kind)


@paths
@given(frame=frames(REALS, st.sampled_from([0.0, 0.1, 0.3, 1e-9, 2.5, 1e12])))
def test_fractional_and_lopsided_weights(frame, chunks):
    names = "roc_auc", "average_precision", "interpolated_ap", "ks", "eer"
    check(frame, "w", chunks, {name: name for name in names}, brute.ranking_metrics)


@paths
@weighings
@given(frame=st.one_of(frames(REALS), frames(POSITIVE)))
def test_curves(frame, weight, chunks):
    points = [
        (rows, t, *brute.cells(rows, t))
        for rows in rows_by_group(frame, weight)
        for t in brute.thresholds(rows)
    ]
    with chunks():
        sweep, pr = (
            call(frame, "polars", m, "y", "p", by="g", weight=weight) for m in ("sweep", "pr")
        )
    for place, name in enumerate(["threshold", "tp", "fp", "fn", "tn"], start=1):
        assert sweep[name] == [point[place] for point in points]
    envelope = [
        max(float(t / (t + f)) for same, _, t, f, *_ in points if same is rows and t >= tp)
        for rows, _, tp, *_ in points
    ]
    assert_same(pr, {"interpolated_precision": envelope})


@weighings
@given(frame=frames(REALS), given_=st.lists(REALS, min_size=1, max_size=4))
def test_sweep_at_given_thresholds(frame, given_, weight):
    found = call(frame, "polars", "sweep", "y", "p", by="g", weight=weight, thresholds=given_)
    falling = sorted(set(given_), reverse=True)
    expected = [brute.cells(rows, t) for rows in rows_by_group(frame, weight) for t in falling]
    assert list(zip(*(found[c] for c in ("tp", "fp", "fn", "tn")), strict=True)) == expected


@paths
@weighings
@pytest.mark.parametrize("strategy", ["uniform", "edges", "quantile", "isotonic"])
@given(
    frame=frames(PROBABILITIES, st.sampled_from([1, 2, 3])),
    kind=st.sampled_from(["polars", "lazy"]),
)
def test_calibration(frame, kind, strategy, weight, chunks):
    edges = [0, 0.3, 0.5, 1] if strategy == "edges" else [k / 10 for k in range(11)]
    options = {"bins": edges} if strategy == "edges" else {"strategy": strategy}
    expected = []
    for rows in rows_by_group(frame, weight):
        edges = brute.quantile_edges(rows, 10) if strategy == "quantile" else edges
        bins = (
            dict(enumerate(brute.pooled(rows)))
            if strategy == "isotonic"
            else brute.binned(rows, edges)
        )
        expected += [(k, held, edges) for k, held in bins.items()]
    with chunks():
        found = call(frame, kind, "calibration", "y", "p", by="g", weight=weight, **options)
    assert found["bin"] == [k for k, _, _ in expected]
    assert found["n"] == [len(held) for _, held, _ in expected]
    for name, of_row in {"observed": lambda y, _: y, "mean_score": lambda _, p: p}.items():
        assert_same(found, {name: [float(brute.mean(held, of_row)) for _, held, _ in expected]})
    if strategy != "isotonic":
        assert found["lower"] == [edges[k] for k, _, edges in expected]
        assert found["upper"] == [edges[k + 1] for k, _, edges in expected]


def test_brute_force_knows_every_registered_metric():
    rows = [(1, 0.9, 1), (0, 0.2, 1)]
    known = (
        brute.count_metrics(rows, 0.5)
        | brute.ranking_metrics(rows)
        | brute.probability_metrics(rows)
    )
    assert {*binary_metrics(), *registered("ranking", "probability", weighable=False)} <= set(known)


@weighings
@pytest.mark.parametrize("groups", [1, 3, 2000])
def test_enough_rows_to_be_partitioned_match_scikit_learn(groups, weight):
    frame = predictions(600_000).with_columns(
        g=pl.int_range(pl.len()) % groups, w=pl.col("w") + 0.5
    )
    functions = {
        "roc_auc": sk.roc_auc_score,
        "average_precision": sk.average_precision_score,
        "log_loss": sk.log_loss,
        "brier": sk.brier_score_loss,
        "mcc": lambda y, p, **options: sk.matthews_corrcoef(y, p >= 0.5, **options),
    }
    found = frame.eval.metrics("y", "p", by="g", weight=weight, metrics=list(functions))
    last = frame.filter(g=groups - 1)
    y, p, w = (last[name].to_numpy() for name in "ypw")
    for name, function in functions.items():
        assert found[name][-1] == pytest.approx(function(y, p, sample_weight=w if weight else None))


def test_roc_and_partial_auc_match_scikit_learn(kind):
    frame = predictions().with_columns(pl.col("p").round(2))
    fpr, tpr, cuts = sk.roc_curve(frame["y"], frame["p"], drop_intermediate=False)
    expected = {"threshold": cuts.tolist(), "fpr": fpr.tolist(), "tpr": tpr.tolist()}
    assert_same(call(frame, kind, "roc", "y", "p"), expected)
    found = call(frame, kind, "metrics", "y", "p", metrics={"a": fe.metrics.partial_auc(0.2, True)})
    assert_same(found, {"a": [sk.roc_auc_score(frame["y"], frame["p"], max_fpr=0.2)]})


NUMERIC = [
    *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Int128, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
    *(pl.Float16, pl.Float32, pl.Decimal(10, 2)),
]


@pytest.mark.parametrize("dtype", NUMERIC, ids=str)
@pytest.mark.parametrize("metrics", [["roc_auc", "mcc"], ["mcc"]], ids=["sorted", "streamed"])
def test_every_numeric_dtype_gives_the_same(dtype, metrics):
    frame = predictions().select("y", "w", "h", p=(pl.col("p") * 100).floor())
    options = {"by": "h", "weight": "w", "threshold": 40, "metrics": metrics}
    expected = call(frame, "polars", "metrics", "y", "p", **options)
    assert_same(
        call(frame.cast(dtype), "lazy", "metrics", "y", "p", **options),
        {m: expected[m] for m in metrics},
    )


@pytest.mark.parametrize("dtype", [pl.Float16, pl.Float32])
@pytest.mark.parametrize("also", [[], ["roc_auc"]], ids=["streamed", "sorted"])
def test_narrow_floats_meet_thresholds_and_edges(dtype, also, kind):
    frame = pl.DataFrame({"y": [1] * 9, "p": pl.Series(np.arange(1, 10) / 10).cast(dtype)})
    for k in range(1, 10):
        assert call(frame, kind, "metrics", "y", "p", metrics=["tp", *also], threshold=k / 10)[
            "tp"
        ] == [10 - k]
    assert call(frame, kind, "calibration", "y", "p")["bin"] == list(range(9))
    assert call(frame, kind, "calibration", "y", "p", bins=np.arange(11) / 10)["bin"] == list(
        range(9)
    )
    assert call(frame, kind, "sweep", "y", "p", thresholds=[0.7])["tp"] == [3]


def test_a_light_group_keeps_its_digits_after_a_heavy_one():
    frame = predictions(3000).with_columns(
        w=pl.when(h=1).then(1e18).otherwise(1e-6) * (1 + pl.col("q"))
    )
    options = {"weight": "w", "metrics": ["roc_auc", "average_precision"]}
    alone = call(frame.filter(h=2), "polars", "metrics", "y", "p", **options)
    assert_same(frame.eval.metrics("y", "p", by="h", **options).tail(1).to_dict(), alone, 1e-13)


@pytest.mark.parametrize("label", [0, 1])
def test_scores_whose_mean_underflows(label):
    frame = pl.DataFrame({"y": [label, 0, 0], "p": [0.0, 5e-324, 0.0], "w": 1.0, "g": 0})
    check(
        frame, "w", contextlib.nullcontext, weighing_copies(PROBABILITY), brute.probability_metrics
    )
