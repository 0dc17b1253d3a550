"""The default intervals and tests on DuckDB and Spark are those of Polars."""

import polars as pl
import pytest
from databases import check
from samples import CLASSES, binary, several

USER = pl.int_range(pl.len()) % 11
SMOOTH = ["auc", "ap", "f1", "recall", "log_loss", "ece"]
CALLS = {
    "plain": ("metrics", "tied", {"metrics": [*SMOOTH, "ks", "eer", "gini"], "ci": 0.9}),
    "weights": ("metrics", "p", {"metrics": [*SMOOTH, "ks"], "ci": 0.99, "weight": "w"}),
    "clusters": ("metrics", "p", {"metrics": SMOOTH, "ci": 0.95, "cluster": "user"}),
    "prevalence": ("metrics", "p", {"metrics": SMOOTH, "ci": 0.95, "prevalence": 0.1}),
    "compare": ("compare", ["tied", "holes"], {"missing": "drop"}),
    "compare clusters": (
        "compare",
        ["p", "q"],
        {"metrics": SMOOTH, "cluster": "user", "weight": "w"},
    ),
    "bands": ("roc", "tied", {"ci": 0.95, "weight": "w"}),
    "given thresholds": (
        "sweep",
        "p",
        {"metrics": ["ppv", "f1"], "thresholds": [0.2, 0.5], "ci": 0.95, "weight": "w"},
    ),
    "bins": ("calibration", "p", {"ci": 0.95, "weight": "w", "strategy": "quantile"}),
    "confidence": (
        "choose_threshold",
        "p",
        {"maximize": "recall", "at_least": {"ppv": 0.4}, "confidence": 0.9, "weight": "w"},
    ),
    "two tests": ("compare", ["p", "q"], {"metrics": ["accuracy", "brier"]}),
    "two intervals": ("metrics", "p", {"metrics": ["ap", "brier"], "ci": 0.95, "cluster": "user"}),
}


@pytest.mark.parametrize(
    ("engine", "name"),
    [*(("duckdb", name) for name in CALLS), ("spark", "two tests"), ("spark", "two intervals")],
    indirect=["engine"],
)
def test_binary(engine, name):
    method, score, options = CALLS[name]
    check(
        engine,
        binary().with_columns(user=USER),
        method,
        "y",
        score,
        by="g",
        tolerance=1e-4,
        **options,
    )


@pytest.mark.parametrize(
    "options",
    [
        {"average": "macro"},
        {"average": "micro", "weight": "w"},
        {"average": None, "cluster": "user"},
    ],
    ids=lambda options: str(options["average"]),
)
def test_classes(duckdb, options):
    data, options = (
        several().with_columns(user=USER),
        {"metrics": [*SMOOTH, "mcc"], "ci": 0.95, **options},
    )
    found = check(duckdb, data, "metrics", "animal", CLASSES, tolerance=1e-4, **options)
    assert found["f1_low"].count() == found["auc_low"].count() == len(found)
