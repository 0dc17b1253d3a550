"""Messages stay short, and suggest a name only when it is the right one."""

import pickle

import pandas as pd
import polars as pl
import pytest

import frame_eval as fe
from frame_eval.errors import unknown

DF = pl.DataFrame({"y": [0, 1], "p": [0.1, 0.9]})


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (
            lambda: fe.metrics.cost(fp=5, fn=pd.Series(range(50_000))),
            "a column's name, must be a number",
        ),
        (lambda: DF.eval.roc_auc("y", "x" * 50_000), "Choose from: 'y', 'p'"),
        (lambda: DF.with_columns(p=pl.lit("x" * 50_000)).eval.brier("y", "p"), "Convert it"),
        (
            lambda: DF.select("y", pl.lit(None, pl.Float64).alias("p" * 9999)).eval.brier(
                "y", "p" * 9999
            ),
            'missing="drop"',
        ),
    ],
)
def test_a_message_is_short_and_keeps_its_way_out(call, words):
    with pytest.raises(fe.EvalError, match=words) as caught:
        call()
    assert len(str(caught.value)) < 1000
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *[("pr_auc", "average_precision"), ("AUPRC", "average_precision"), ("mse", "brier")],
        *[("ROC AUC", "roc_auc"), ("presision", "precision"), ("recal", "recall")],
        *[(name, None) for name in ("mrr", "psi", "mae", "fdr", "r2", "recall_at_k", "score_c")],
    ],
)
def test_a_suggestion_is_right_or_absent(typed, meant):
    names = ["average_precision", "roc_auc", "brier", "precision", "recall", "recall_at_fpr"]
    message = str(unknown("name", typed, [*names, "mce", "fpr", "f1", "score_a", "score_b"]))
    assert f"Did you mean {meant!r}?" in message if meant else "Did you mean" not in message
