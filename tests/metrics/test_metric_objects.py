"""Metrics as objects: pickled, and called by mistake."""

import pickle

import pytest
from frames import predictions

import frame_eval as fe
from frame_eval.metrics.registry import REGISTRY


def profit(cells):
    return 10 * cells.tp - 3 * cells.fp


PROFIT = fe.metrics.from_counts("profit", profit)


def test_a_built_in_metric_is_itself_after_pickling():
    assert all(pickle.loads(pickle.dumps(metric)) is metric for metric in REGISTRY.values())


def test_pickling_keeps_parameters_and_custom_formulas():
    metrics = [fe.metrics.fbeta(2), fe.metrics.ece([0, 0.3, 1]), PROFIT]
    found, expected = (
        predictions(50).eval.metrics("y", "p", metrics=wanted)
        for wanted in (pickle.loads(pickle.dumps(metrics)), metrics)
    )
    assert found.equals(expected)


@pytest.mark.parametrize(
    ("metric", "usage"),
    [
        (fe.metrics.recall_at_fpr(0.1), "fe.metrics.recall_at_fpr(fpr)"),
        (fe.metrics.roc_auc, "fe.metrics.roc_auc"),
        (PROFIT, "metric"),
    ],
)
def test_a_metric_called_on_data_shows_the_call_that_works(metric, usage):
    with pytest.raises(fe.EvalError) as caught:
        metric([0, 1], [0.1, 0.9])
    assert f"df.eval.metrics(label, score, metrics=[{usage}])" in str(caught.value)
