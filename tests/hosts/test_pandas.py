"""pandas keeps its own `eval`, and its many kinds of column give the clean result."""

import decimal
import importlib.util
import subprocess
import sys
import uuid

import numpy as np
import pandas as pd
import pytest
from frames import as_kind, assert_same, columns_of, predictions

import frame_eval as fe

FRAME = as_kind(predictions(), "pandas")
LIMIT = 0.9
needs_arrow = pytest.mark.skipif(not importlib.util.find_spec("pyarrow"), reason="needs pyarrow")


def summary(frame, **options):
    return columns_of(frame.eval.metrics("y", "p", **{"by": "g", "weight": "w"} | options))


def test_eval_and_query_find_locals_and_globals():
    def nested():
        cut = 0.2  # noqa: F841
        return FRAME.eval("p > @cut"), FRAME.query("p > @cut and p < @LIMIT")

    cut = 0.7
    flags, rows = nested()
    assert flags.tolist() == (FRAME["p"] > 0.2).tolist()
    assert len(rows) == FRAME["p"].between(0.2, LIMIT).sum()
    assert pd.DataFrame.eval(FRAME, "p > @cut").sum() == (FRAME["p"] > cut).sum()


def test_eval_assigns_and_takes_its_own_options():
    assigned = FRAME.eval("double = @factor * p", local_dict={"factor": 2}, engine="python")
    assert assigned["double"].equals(2 * FRAME["p"])


def test_importing_is_silent_and_leaves_the_heavy_libraries_alone():
    heavy = "{'scipy', 'altair', 'sqlglot', 'duckdb', 'pyspark', 'tqdm'}"
    code = f"import sys, frame_eval; assert not {heavy} & set(sys.modules)"
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", code], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    "dtypes",
    [
        {"y": "Int8", "p": "Float64", "w": "UInt16", "g": "string"},
        {"y": "boolean", "g": "category"},
        {"y": object, "p": object, "w": object, "g": object},
        {"y": "category", "p": "category", "w": "category"},
        {"y": "Sparse[int]", "p": np.longdouble, "w": ">i4"},
        pytest.param(
            {
                "y": "bool[pyarrow]",
                "p": "double[pyarrow]",
                "w": "int8[pyarrow]",
                "g": "string[pyarrow]",
            },
            marks=needs_arrow,
        ),
    ],
    ids=str,
)
def test_other_dtypes(dtypes):
    frame = FRAME.astype(dtypes)
    assert_same(summary(frame), summary(FRAME))
    assert frame.eval.f1("y", "p", by="g")["g"].dtype == frame["g"].dtype


@pytest.mark.parametrize("dtype", ["Float64", object, "category"])
def test_every_kind_of_missing_value(dtype):
    frame = FRAME.assign(p=FRAME["p"].astype(dtype).mask(FRAME["h"] == 1))
    with pytest.raises(fe.EvalError, match="missing"):
        summary(frame)
    assert_same(summary(frame, missing="drop"), summary(FRAME[FRAME["h"] != 1]))


def test_decimal_objects():
    rounded = FRAME.round(3)
    decimals = rounded.assign(p=[decimal.Decimal(str(p)) for p in rounded["p"]])
    assert_same(summary(decimals), summary(rounded))


def test_ambiguous_columns_are_refused():
    with pytest.raises(fe.EvalError, match="mixes types"):
        summary(FRAME.assign(y=[1, "1"] * 200))
    with pytest.raises(fe.EvalError, match="names 2 columns"):
        summary(pd.concat([FRAME, FRAME["p"]], axis=1))
    assert summary(pd.concat([FRAME, FRAME["q"]], axis=1))["n"] == summary(FRAME)["n"]


def test_names_that_are_not_text():
    expected = summary(FRAME)["roc_auc"]
    found = FRAME.set_axis(range(6), axis=1).eval.roc_auc(0, 1, by=3, weight=5)
    assert (found.columns[0], found["roc_auc"].tolist()) == (3, expected)
    nested = pd.concat({"a": FRAME}, axis=1)
    found = nested.eval.roc_auc(("a", "y"), ("a", "p"), by=("a", "g"), weight=("a", "w"))
    assert (found.columns[0], found["roc_auc"].tolist()) == (("a", "g"), expected)


def test_index_levels_and_repeated_labels():
    assert_same(summary(FRAME.set_index(["g", "h"])), summary(FRAME))


def test_series_are_aligned_by_index_or_refused():
    backwards = FRAME.iloc[::-1]
    found = FRAME.eval.metrics(backwards["y"], backwards["p"], by=backwards["g"], weight="w")
    assert_same(columns_of(found), summary(FRAME))
    with pytest.raises(fe.EvalError, match="index"):
        FRAME.eval.roc_auc("y", FRAME["p"].iloc[1:])


def test_the_input_is_unchanged_and_the_result_is_writable():
    frame = FRAME.copy()
    result = frame.eval.roc("y", "p", by="g")
    result.loc[0, "tpr"] = 0.5
    assert result.loc[0, "tpr"] == 0.5
    pd.testing.assert_frame_equal(frame, FRAME)


def test_categorical_labels_keep_their_order():
    order = pd.CategoricalDtype(["low", "high"], ordered=True)
    frame = FRAME.assign(y=pd.Categorical.from_codes(FRAME["y"], dtype=order))
    actual = frame.eval.confusion("y", "p", pos_label="high")["actual"]
    assert (actual.dtype, actual.tolist()) == (order, ["low", "low", "high", "high"])


def test_categories_name_the_labels_that_do_not_occur():
    frame = FRAME.assign(y=pd.Categorical(["y"] * 400, ["n", "y"]))
    assert frame.eval.confusion("y", "p", pos_label="y")["actual"].tolist() == ["n", "n", "y", "y"]
    with pytest.raises(fe.EvalError, match="not a possible label"):
        frame.eval.accuracy("y", "p", pos_label="yes")


def test_objects_keep_their_precision_or_are_refused():
    narrow = pd.DataFrame({"y": [1], "p": pd.Series([np.float32(0.7)], dtype=object)})
    assert narrow.eval.recall("y", "p", threshold=0.7)["recall"].item() == 1
    with pytest.raises(fe.EvalError, match=r"2\^53"):
        pd.DataFrame(
            {"y": [1, 0, 1], "p": pd.Series([2**60 + 1, 2**60, 0.5], dtype=object)}
        ).eval.roc("y", "p")


def test_other_objects_serve_as_clusters_and_keys():
    ids = FRAME.assign(w=[uuid.UUID(int=i % 9) for i in range(400)], h=FRAME["h"].astype("float16"))
    found, expected = (
        columns_of(frame.eval.brier("y", "p", by="h", cluster="w", ci=0.9, resamples=20))
        for frame in (ids, FRAME.assign(w=np.arange(400) % 9))
    )
    assert_same(found, expected)


def test_slices_are_named_in_the_columns_own_time_zone():
    frame = FRAME.assign(day=pd.Timestamp("2020-01-01", tz="Asia/Tokyo"))
    assert (
        frame.eval.slices("y", "p", over="day")["slice"].item() == "day = 2020-01-01 00:00:00+09:00"
    )


def test_arrow_structs_lists_and_ordered_dictionaries():
    pa = pytest.importorskip("pyarrow")
    arrays = {
        "y": pa.array(["a", "b"]),
        "named": pa.array(
            [{"a": 0.7, "b": 0.3}] * 2, pa.struct({"a": pa.float32(), "b": pa.float32()})
        ),
        "listed": pa.array([[0.7, 0.3]] * 2, pa.list_(pa.float32())),
        "size": pa.DictionaryArray.from_arrays([1, 0], ["low", "high"], ordered=True),
    }
    frame = pa.table(arrays).to_pandas(types_mapper=pd.ArrowDtype)
    for score in ("named", "listed"):
        found = frame.eval.sweep("y", score, classes=["a", "b"], thresholds=[0.7], by="size")
        assert (found["size"].tolist(), found["tp"].tolist()) == (
            ["low", "low", "high", "high"],
            [0, 0, 1, 0],
        )
        assert frame.iloc[:0].eval.roc_auc("y", score, classes=["a", "b"])["n"].item() == 0


def test_eval_has_the_attributes_of_a_bound_method():
    assert (FRAME.eval.__name__, FRAME.eval.__func__) == ("eval", pd.DataFrame.eval)
    assert FRAME.eval.__self__ is FRAME


@pytest.mark.parametrize("fill", [0, 0.0, np.nan])
def test_sparse_scores_meet_a_threshold_in_their_own_precision(fill):
    scores = pd.arrays.SparseArray(np.array([0.7, 0], np.float32), fill_value=fill)
    frame = pd.DataFrame({"y": [1, 0], "p": scores})
    assert frame.eval.accuracy("y", "p", threshold=0.7)["accuracy"].item() == 1


@needs_arrow
def test_arrow_decimals_of_256_bits():
    import pyarrow as pa

    def column(values, kind):
        return pd.arrays.ArrowExtensionArray(pa.array(values, kind))

    wide, low, high = pa.decimal256(50, 5), decimal.Decimal("0.25"), decimal.Decimal("0.75")
    lists = column([[high, low], [low, high]], pa.list_(wide))
    frame = pd.DataFrame({"y": [0, 1], "p": column([low, high], wide), "both": lists})
    assert frame.eval.brier("y", "p", by="p")["brier"].tolist() == [1 / 16, 1 / 16]
    assert frame.eval.accuracy("y", "both", classes=[0, 1])["accuracy"].item() == 1
