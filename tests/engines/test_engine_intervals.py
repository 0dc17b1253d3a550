"""Thresholds, intervals and tests are terms, so DuckDB and Spark give what Polars gives."""

import polars as pl
import pytest
from frames import assert_same
from samples import CLASSES, KEYS, MULTILABEL, binary, long, several

import frame_eval as fe

# Naming `resamples` keeps a call to the methods of Wilson and DeLong.
CLASSIC = {"ci": 0.9, "resamples": 10}
AUC = {"metrics": "roc_auc", **CLASSIC}
SHARES = ["recall", "precision", "specificity", "accuracy"]
ROLLUP = {"by": fe.rollup("g")}
DROP = {"missing": "drop"}
OTHER_CLASSES = {"cat": "p_cat", "dog": "p_fox", "fox": "p_dog"}

# Name: the data, the method, label, score and options.
ON_BOTH = {
    "a threshold under bounds": (
        binary,
        "choose_threshold",
        "y",
        ["tied", "holes"],
        {"maximize": "recall", "at_least": {"precision": 0.7}, "weight": "w", **ROLLUP, **DROP},
    ),
    "Wilson and DeLong": (
        binary,
        "metrics",
        "y",
        "tied",
        {"metrics": ["roc_auc", *SHARES], "by": KEYS, **CLASSIC},
    ),
    "Wilson in bins": (binary, "calibration", "y", "p", {"by": "g", **CLASSIC}),
    "three models": (binary, "compare", "y", ["p", "tied", "holes"], {**AUC, **ROLLUP, **DROP}),
}
ON_DUCKDB = {
    "the least cost": (
        binary,
        "choose_threshold",
        "y",
        "single",
        {"minimize": fe.metrics.cost(fp=1, fn=5), "at_most": {"fpr": 0.2}, "by": KEYS},
    ),
    "a threshold at a prevalence": (
        binary,
        "choose_threshold",
        "y",
        "p",
        {"maximize": "f1", "prevalence": 0.05},
    ),
    "a threshold per class": (several, "choose_threshold", "animal", CLASSES, {"maximize": "mcc"}),
    "intervals of subtotals": (
        binary,
        "metrics",
        "y",
        ["p", "holes"],
        {"metrics": ["roc_auc", *SHARES], **CLASSIC, **ROLLUP, **DROP},
    ),
    "intervals per class": (
        several,
        "metrics",
        "animal",
        CLASSES,
        {"metrics": ["roc_auc", *SHARES], "average": None, "by": "g", **CLASSIC},
    ),
    "accuracy over classes": (several, "accuracy", "animal", CLASSES, CLASSIC),
    "Wilson in quantile bins": (
        binary,
        "calibration",
        "y",
        "tied",
        {"strategy": "quantile", "by": KEYS, **CLASSIC},
    ),
    "Benjamini and Hochberg": (
        binary,
        "compare",
        "y",
        ["p", "q", "tied"],
        {"adjust": "bh", "by": fe.cube(*KEYS), **AUC},
    ),
    "another baseline, unadjusted": (
        binary,
        "compare",
        "y",
        ["p", "q", "holes"],
        {"baseline": "holes", "adjust": None, "by": "g", **AUC, **DROP},
    ),
    "equal p-values": (
        binary,
        "compare",
        "y",
        fe.models({"old": "p", "same": "p", "new": "q", "twin": "q"}),
        {"by": "h", **AUC},
    ),
    "a test per class": (
        several,
        "compare",
        "animal",
        fe.models({"old": CLASSES, "new": OTHER_CLASSES}),
        {"average": None, **AUC, **ROLLUP},
    ),
    "a test per label": (
        several,
        "compare",
        MULTILABEL,
        fe.models({"old": CLASSES, "new": OTHER_CLASSES | {"cat": "holes"}}),
        {"average": None, "by": "g", **AUC, **DROP},
    ),
    "a test per class of long rows": (
        long,
        "compare",
        "y",
        ["p", "w", "holes"],
        {"class_col": "kind", "average": None, "by": "g", **AUC, **DROP},
    ),
}
CALLS = ON_BOTH | ON_DUCKDB
# The engines take a p-value's tail by quadrature.
P_VALUES = pl.selectors.by_name("p_value", "p_adjusted", require_all=False)


def checked(engine, data, method, label, score, options):
    found = engine.call(data, method, label, score, **options)
    expected = getattr(data.eval, method)(label, score, **options)
    assert found.schema == expected.schema
    for columns, tolerance in (~P_VALUES, 1e-9), (P_VALUES, 1e-4):
        tables = (table.select(columns).to_dict(as_series=False) for table in (found, expected))
        assert_same(*tables, tolerance)
    return found


@pytest.mark.parametrize(
    ("engine", "name"),
    [("duckdb", name) for name in CALLS] + [("spark", name) for name in ON_BOTH],
    indirect=["engine"],
)
def test_as_on_polars(engine, name):
    data, *call = CALLS[name]
    found = checked(engine, data(), *call)
    assert all(column.count() for column in found)


@pytest.mark.parametrize("name", ON_BOTH)
def test_on_no_rows(duckdb, name):
    data, *call = CALLS[name]
    checked(duckdb, data().clear(), *call)
