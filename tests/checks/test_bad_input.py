"""Bad input never becomes a number, and its message names the cause."""

import math

import polars as pl
import pytest
from bad_data import BAD_DATA, CLEAN, fails_with, frame
from frames import KINDS, binary_metrics, call

import frame_eval as fe


def refused(kind, columns, words, method="metrics", *args, **options):
    with pytest.raises(fe.EvalError) as raised:
        call(CLEAN | columns, kind, method, *(args or ("y", "p")), **options)
    for word in words:
        assert word in str(raised.value)


@pytest.mark.parametrize("fault", BAD_DATA)
def test_bad_data_on_every_engine(fault, way, measure):
    bad = BAD_DATA[fault]
    in_its_own_words = {"duckdb-sql": ["DOUBLE"], "postgres-sql": ["double precision"]}
    words = in_its_own_words.get(way, bad.words) if bad.is_of_type else bad.words
    with fails_with(*words, error=fe.EvalError if way in (*KINDS, "expressions") else Exception):
        measure(frame(**bad.columns), "y", "p", metrics={"m": bad.metric or "f1"}, **bad.options)


METHODS = {name: {} for name in ("roc_auc", "roc", "pr", "sweep", "confusion", "calibration")}
METHODS["choose_threshold"] = {"maximize": "f1"}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("fault", [name for name, bad in BAD_DATA.items() if bad.metric is None])
def test_bad_data_in_every_method(fault, method, kind):
    bad = BAD_DATA[fault]
    refused(kind, bad.columns, bad.words, method, **bad.options, **METHODS[method])


def test_labels_are_checked_across_groups(kind):
    refused(kind, {"y": [0, 1, -1, 1]}, ["-1, 0"], by="g")


@pytest.mark.parametrize(
    ("method", "options", "words"),
    [
        ("metrics", {"metrics": "roc_acu"}, ["Did you mean 'roc_auc'"]),
        ("metrics", {"wieght": "w"}, ["Did you mean 'weight'"]),
        ("metrics", {"by": "G"}, ["Did you mean 'g'"]),
        ("metrics", {"missing": "dorp"}, ["Did you mean 'drop'"]),
        ("metrics", {"metrics": "fbeta"}, ["fe.metrics.fbeta(beta)"]),
        ("metrics", {"metrics": {"g": "f1"}, "by": "g"}, ["two columns named 'g'"]),
        ("metrics", {"pos_label": "1"}, ["pos_label='1'", "not a possible label"]),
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


def test_models_in_long_format_are_told_to_pivot():
    frame = pl.DataFrame({"model": list("aabb"), "y": [0, 1] * 2, "p": [0.1, 0.9, 0.6, 0.4]})
    with pytest.raises(fe.EvalError, match="pivot"):
        frame.eval.compare("y", "p", by="model")
