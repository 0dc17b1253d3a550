"""Bad input never becomes a number, and its message names the cause."""

import math

import polars as pl
import pytest
from frames import binary_metrics, call

import frame_eval as fe

CLEAN = {"y": [0, 1, 0, 1], "p": [0.1, 0.6, 0.4, 0.9], "w": [1.0, 2.0, 1.0, 1.0], "g": list("aabb")}


def refused(kind, columns, words, method="metrics", *args, **options):
    with pytest.raises(fe.EvalError) as raised:
        call(CLEAN | columns, kind, method, *(args or ("y", "p")), **options)
    for word in words:
        assert word in str(raised.value)


BAD_DATA = {
    "null label": ({"y": [0, None, None, 1]}, {}, ["'y'", "2 row", 'missing="drop"']),
    "NaN label": ({"y": [0, math.nan, 0, 1]}, {}, ["'y'", "1 row"]),
    "null score": ({"p": [None, 0.6, 0.4, 0.9]}, {}, ["'p'", "missing"]),
    "NaN weight": ({"w": [math.nan, 1, 1, 1]}, {"weight": "w"}, ["'w'", "missing"]),
    "negative weight": ({"w": [1, -2, 1, 1]}, {"weight": "w"}, ["'w'", "-2", "negative"]),
    "infinite weight": ({"w": [1, math.inf, 1, 1]}, {"weight": "w"}, ["inf"]),
    "huge weights": ({"w": [1e200] * 4}, {"weight": "w"}, ["Rescale"]),
    "third label": ({"y": [0, 1, 2, 1]}, {}, ["'y'", "2", "pos_label"]),
    "0 in one group, -1 in another": ({"y": [0, 1, -1, 1]}, {"by": "g"}, ["-1", "0"]),
    "unknown positive": ({"y": list("abab")}, {"pos_label": "c"}, ["'a'", "'b'", "'c'"]),
    "two spellings": ({"y": ["Yes", "yes ", "Yes", "Yes"]}, {"pos_label": "Yes"}, ["'yes '"]),
    "text labels": ({"y": list("abab")}, {}, ["pos_label"]),
    "positive of another type": ({}, {"pos_label": "1"}, ["pos_label='1'"]),
    "text scores": ({"p": ["73%"] * 4}, {}, ["'p'", "text"]),
    "text weights": ({"w": ["1"] * 4}, {"weight": "w"}, ["'w'", "text"]),
    "swapped": ({"y": CLEAN["p"], "p": CLEAN["y"]}, {}, ["swapped"]),
    "huge integers": ({"p": [2**53 + 1, 0, 1, 0]}, {}, ["2^53"]),
}
CALLS = {
    "sorted": ("metrics", {"metrics": "roc_auc"}),
    "streamed": ("metrics", {"metrics": "f1"}),
    **{name: (name, {}) for name in ("roc", "pr", "sweep", "confusion", "calibration")},
    "choose_threshold": ("choose_threshold", {"maximize": "f1"}),
}


@pytest.mark.parametrize("how", CALLS)
@pytest.mark.parametrize("fault", BAD_DATA)
def test_bad_data(fault, how, kind):
    (columns, options, words), (method, more) = BAD_DATA[fault], CALLS[how]
    refused(kind, columns, words, method, **options, **more)


@pytest.mark.parametrize(
    ("method", "options", "words"),
    [
        ("metrics", {"metrics": "roc_acu"}, ["Did you mean 'roc_auc'"]),
        ("metrics", {"wieght": "w"}, ["Did you mean 'weight'"]),
        ("metrics", {"by": "G"}, ["Did you mean 'g'"]),
        ("metrics", {"missing": "dorp"}, ["Did you mean 'drop'"]),
        ("metrics", {"metrics": "fbeta"}, ["fe.metrics.fbeta(beta)"]),
        ("metrics", {"metrics": {"g": "f1"}, "by": "g"}, ["two columns named 'g'"]),
        ("metrics", {"prediction": "y"}, ["not both"]),
        ("metrics", {"threshold": math.nan}, ["threshold"]),
        ("metrics", {"threshold": [0.1, 0.2]}, ["sweep"]),
        ("metrics", {"prevalence": 1}, ["prevalence"]),
        ("metrics", {"average": "macro"}, ["several classes"]),
        ("metrics", {"metrics": "roc_auc_ovo"}, ["single-label"]),
        ("metrics", {"cluster": "g"}, ["ci="]),
        ("metrics", {"ci": 95}, ["ci", "(0, 1)"]),
        ("metrics", {"ci": 0.9, "resamples": 10**9}, ["limit"]),
        ("average_precision", {"points": 11}, ["interpolated=True"]),
        ("sweep", {"metrics": ["roc_auc"]}, ["count metrics"]),
        ("roc", {"max_points": 1}, ["max_points"]),
        ("confusion", {"normalize": "true"}, ["actual"]),
        ("calibration", {"bins": 10**9}, ["limit of 10,000"]),
        ("calibration", {"bins": [0.5, 0.2]}, ["rising"]),
        ("calibration", {"bins": [0.2, 1]}, ["only cover"]),
        ("calibration", {"strategy": "quantiles"}, ["Did you mean 'quantile'"]),
        ("calibration", {"strategy": "isotonic", "bins": 5}, ["leave bins out"]),
        ("roc_auc", {"metrics": "f1"}, ["Unknown option 'metrics'"]),
        ("compare", {}, ["two or more models"]),
        ("choose_threshold", {}, ["maximize"]),
        ("choose_threshold", {"maximize": "f1", "at_least": {"precision": 90}}, ["[0, 1]"]),
        ("slices", {"over": "g", "metric": "tp"}, ["number of rows"]),
    ],
)
def test_bad_arguments(method, options, words, kind):
    refused(kind, {}, words, method, **options)


def test_probabilities_out_of_range(kind):
    logits = {"p": [-2.0, 1.0, 0.0, 3.0]}
    refused(kind, logits, ["-2.0", "3.0", "brier"], metrics=["brier"])
    refused(kind, logits, ["calibration"], "calibration")
    refused(kind, logits, ["threshold="], "confusion")
    assert call(CLEAN | logits, kind, "f1", "y", "p", threshold=0.5)["f1"] == [1]


def test_an_eager_frame_shows_examples_of_text():
    refused("pandas", {"p": ["0,73"] * 4}, ["'0,73'"])
    refused("polars", {"p": ["0.1", "0.2", "0.3", "#N/A"]}, ["such as '#N/A'"])
    refused("polars", {"y": ["Yes", "No", "Yes", "No"]}, ["'Yes'", "'No'"])


def test_metric_arguments_are_checked_at_once():
    for make in (lambda: fe.metrics.fbeta(-1), lambda: fe.metrics.precision_at_k(0.5)):
        with pytest.raises(fe.EvalError):
            make()
    with pytest.raises(AttributeError, match="Did you mean 'fbeta'"):
        _ = fe.metrics.fbta


@pytest.mark.parametrize("metrics", [binary_metrics(), ["f1", "ece"]], ids=["sorted", "streamed"])
def test_an_empty_frame_gives_nulls(metrics, kind):
    for empty in (pl.DataFrame(CLEAN).clear(), pl.DataFrame({name: [] for name in CLEAN})):
        found = call(empty, kind, "metrics", "y", "p", metrics=metrics)
        totals = {"n", "n_pos", "tp", "fp", "fn", "tn", "cost"}
        assert found == {name: [0 if name in totals else None] for name in ["n", "n_pos", *metrics]}
        assert call(empty, kind, "metrics", "y", "p", by="g", metrics=metrics, ci=0.9)["n"] == []
        for method in ("roc", "pr", "sweep", "calibration"):
            assert not any(call(empty, kind, method, "y", "p").values())


@pytest.mark.parametrize("metric", ["roc_auc", "brier"])
def test_a_group_that_loses_every_row_stays(metric, kind):
    found = call(
        CLEAN | {"p": [0.1, 0.6, None, None]}, kind, metric, "y", "p", by="g", missing="drop"
    )
    assert (found["n"], found["n_dropped"], found[metric][1]) == ([2, 0], [0, 2], None)
