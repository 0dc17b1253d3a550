"""An invalid answer to a binary question is the other label, whatever else the call asks for."""

import polars as pl
import pytest
from frames import assert_same, call, columns_of
from sklearn import metrics as sk

Y = [1, 1, 1, 1, 0, 0, 0, 0, 0]
SAID = [1, 1, None, 0, 0, 0, 1, None, None]
READ_AS = [1, 1, 0, 0, 0, 0, 1, 1, 1]
OPTIONS = {"prediction": "said", "invalid": "wrong"}


@pytest.fixture(params=["lazy", "duckdb"])
def ask(request):
    if request.param == "duckdb":
        engine = request.getfixturevalue("duckdb")
        return lambda *args, **options: columns_of(engine.call(*args, **options))
    return lambda data, *args, **options: call(data, request.param, *args, **options)


@pytest.mark.parametrize(
    "spelled",
    [pl.all(), pl.all() * 2 - 1, pl.all().cast(pl.Boolean), pl.all().cast(pl.Float64)],
    ids=["0 and 1", "-1 and 1", "Booleans", "floats"],
)
def test_methods_that_take_any_classes_see_a_binary_problem(ask, spelled):
    frame = pl.DataFrame({"y": Y, "said": SAID}).select(spelled)
    expected = {
        "n_invalid": [3],
        "mcc": [sk.matthews_corrcoef(Y, READ_AS)],
        "kappa": [sk.cohen_kappa_score(Y, READ_AS)],
    }
    for metrics in (["mcc", "kappa"], ["mcc", "kappa", "recall"]):
        assert_same(ask(frame, "metrics", "y", metrics=metrics, **OPTIONS), expected)
    counts = sk.confusion_matrix(Y, READ_AS).ravel().tolist()
    assert_same(ask(frame, "confusion", "y", **OPTIONS), {"count": counts})


def test_an_ignored_label_is_no_third_class(ask):
    frame = pl.DataFrame({"y": [*Y, -100], "said": [*SAID, 1]})
    found = ask(frame, "confusion", "y", ignore=-100, **OPTIONS)
    assert_same(found, {"count": [2, 3, 2, 2]})


@pytest.mark.parametrize(("last", "classes"), [(2, None), (-1, None), (0, [0, 1])])
def test_a_third_label_or_named_classes_keep_the_null_column(ask, last, classes):
    frame = pl.DataFrame({"y": [*Y, last], "said": [*SAID, 1]})
    found = pl.DataFrame(ask(frame, "confusion", "y", classes=classes, **OPTIONS))
    assert found.filter(pl.col("predicted").is_null())["count"].sum() == 3


@pytest.mark.parametrize(
    ("said", "pos_label", "invalid"),
    [
        ([1, 0, 0, -1, 7], None, 2),
        ([1, -1, -1, None, 7], None, 2),
        ([1.0, 2.0, 2.0, float("nan"), 7.0], 1, 2),
        (["yes", "no", "no", "unsure", None], "yes", 2),
    ],
)
def test_labels_that_are_all_positive_allow_one_other_prediction(ask, said, pos_label, invalid):
    frame = pl.DataFrame({"y": [said[0]] * 5, "said": said})
    found = ask(frame, "recall", "y", pos_label=pos_label, **OPTIONS)
    assert_same(found, {"n_invalid": [invalid], "recall": [0.2]})
