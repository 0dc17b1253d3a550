"""The cache of programs: what it reuses, what it tells apart, and what it must not keep."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
from frames import call, predictions
from sklearn.metrics import recall_score, roc_auc_score

import frame_eval as fe
from frame_eval.hosts import cache


@pytest.fixture(autouse=True)
def entries():
    with mock.patch.object(cache, "_entries", type(cache._entries)()) as fresh:
        yield fresh


def programs(entries):
    return [entry.program for entry in entries.values()]


def test_another_frame_reuses_the_program_and_gets_its_own_result(kind, entries):
    seen = []
    for seed in range(3):
        frame = predictions(seed=seed)
        frame = frame.select(np.roll(frame.columns, seed).tolist())
        metrics = {"auc": "auc", "f2": fe.metrics.fbeta(2)}
        found = call(frame, kind, "metrics", "y", "p", metrics=metrics, ci=0.9)
        assert found["auc"] == [pytest.approx(roc_auc_score(frame["y"], frame["p"]))]
        seen += programs(entries)
    assert seen == [seen[0]] * 3


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"y": pl.int_range(400)}, "holds labels such as"),
        ({"p": pl.col("p") * 2}, "needs probabilities"),
        ({"p": pl.when(pl.col("y") == 0).then("p")}, "is missing"),
        ({"p": pl.col("p").cast(pl.String)}, "not numbers"),
    ],
)
def test_a_reused_program_checks_the_data_again(kind, change, words):
    call(predictions(), kind, "brier", "y", "p")
    with pytest.raises(fe.EvalError, match=words):
        call(predictions().with_columns(**change), kind, "brier", "y", "p")


def test_equal_values_of_other_types_are_other_arguments():
    frame = predictions()
    frame.eval.calibration("y", "p", bins=1)
    for bins in (True, 1.0):
        with pytest.raises(fe.EvalError, match="whole number"):
            frame.eval.calibration("y", "p", bins=bins)


def test_enums_of_other_categories_are_other_dtypes():
    frame = pl.DataFrame({"y": list("aab"), "guess": list("abb")})
    for order in (["a", "b"], ["b", "a"]):
        found = frame.cast(pl.Enum(order)).eval.recall("y", prediction="guess", average=None)
        assert found["class_label"].to_list() == order


def test_a_float32_score_meets_a_threshold_as_float32(entries):
    frame = pl.DataFrame({"y": [1], "p": [0.7]})
    narrow = frame.cast({"p": pl.Float32})
    frames = frame, narrow, narrow.cast({"p": pl.Float64})
    assert [f.eval.recall("y", "p", threshold=0.7)["recall"].item() for f in frames] == [1, 1, 0]
    assert len(entries) == 2


def test_a_formula_that_reads_a_variable_is_made_again():
    frame, price = predictions(), [1]
    metric = fe.metrics.from_counts("gain", lambda c: price[0] * c.positives)
    expressions = []
    for price[0] in (1, 2):
        expressions.append(pl.col("p").eval.metric(metric, "y").alias(str(price[0])))
        found = frame.eval.metrics("y", "p", metrics=metric)
        assert found["gain"].item() == price[0] * frame["y"].sum()
    assert frame.select(expressions).row(0) == (frame["y"].sum(), 2 * frame["y"].sum())


def test_changing_a_list_after_a_call_changes_no_later_call():
    frame, cuts, by = predictions(), [0.2, 0.4], ["g"]
    expected = frame.eval.sweep("y", "p", thresholds=cuts, by=by)
    cuts[0], by[0] = 0.9, "h"
    assert frame.eval.sweep("y", "p", thresholds=[0.2, 0.4], by=["g"]).equals(expected)


def test_pandas_keys_are_those_of_each_frame():
    for names in (["a", "b"], ["c", "d"]):
        frame = pd.DataFrame({"y": 1, "p": [0.9, 0.1], "g": names})
        found = frame.eval.compare_groups("y", "p", across="g", reference=names[0], metrics="tp")
        assert found["g"].tolist() == names[1:]


def test_no_value_of_a_frame_is_kept(entries):
    class Key(str):
        __slots__ = ("__weakref__",)

    key, scores = Key("north"), np.array([0.1, 0.9])
    frame = pd.DataFrame(
        {"y": [0, 1], "p": scores, "g": pd.Series([key] * 2, dtype=object)}, copy=False
    )
    frame.eval.roc_auc("y", "p", by="g")
    pl.DataFrame({"y": [0, 1], "p": scores}).eval.roc_auc("y", "p")
    references = weakref.ref(key), weakref.ref(scores)
    del key, scores, frame
    gc.collect()
    assert (len(entries), [reference() for reference in references]) == (2, [None, None])


def test_arguments_that_hold_data_are_not_cached(entries):
    frame = predictions(2000)
    frame.eval.roc_auc("y", frame["p"])
    frame.eval.sweep("y", "p", thresholds=frame["p"].to_list())
    users = frame.with_row_index().cast({"index": pl.String})
    users = users.cast({"index": pl.Enum(users["index"])}).with_columns(nested=pl.struct("index"))
    for key in ("index", "nested"):
        users.eval.roc_auc("y", "p", by=key)
    assert not entries


def test_the_cache_is_bounded_and_safe_under_threads(entries):
    frame, cuts = predictions(), [k % 20 / 20 for k in range(200)]

    def recall(cut):
        return frame.eval.recall("y", "p", threshold=cut)["recall"].item()

    with mock.patch.object(cache, "MAX_PROGRAMS", 8), ThreadPoolExecutor(4) as pool:
        found = list(pool.map(recall, cuts))
    expected = {cut: recall_score(frame["y"], frame["p"] >= cut) for cut in set(cuts)}
    assert (found, len(entries)) == (pytest.approx([expected[cut] for cut in cuts]), 8)


@pytest.mark.parametrize(
    ("method", "options", "line"),
    [
        ("metrics", {"ci": 0.9, "cluster": "h"}, "UnitStage"),
        ("metrics", {"ci": 0.9, "resamples": 5}, "Resampling"),
        ("metrics", {"per": "h"}, "PerStage"),
        ("metrics", {"metrics": "brier"}, "stream partial_0 = "),
        ("gaps", {"across": "g"}, "take_rows(levels"),
        ("sweep", {"thresholds": [0.5]}, "TiesAtThresholds("),
    ],
)
def test_a_program_prints_its_stages(entries, method, options, line):
    getattr(predictions().lazy().eval, method)("y", "p", **options)
    (program,) = programs(entries)
    assert line in str(program)
