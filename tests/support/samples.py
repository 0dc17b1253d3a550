"""Frames and metrics that are tried on every engine."""

import math

import numpy as np
import polars as pl
from frames import binary_metrics, predictions, registered

import frame_eval as fe

LOCAL = ("brier_mcb", "brier_dsc", "calibration_slope", "calibration_intercept")
EVERY_METRIC = {name: m for name, m in binary_metrics().items() if name not in LOCAL} | {
    "quantile_ece": fe.metrics.ece(4, "quantile"),
    "edged_mce": fe.metrics.mce([0, 0.1, 0.3, 0.7, 1]),
    "voc": fe.metrics.interpolated_ap(11),
}
CLASSES = {"cat": "p_cat", "dog": "p_dog", "fox": "p_fox"}


def binary():
    """Ties, null keys, a group of one class, a group of no weight and one of no scores."""
    row = pl.int_range(pl.len())
    return (
        predictions(300)
        .with_columns(
            g=pl.when(row % 11 > 0).then("g"),
            tied=pl.col("p").round(1),
            single=pl.col("p").round(1).cast(pl.Float32),
            cut=pl.col("h") * 0.4 - 0.1,
            holes=pl.when(pl.col("g") == "west")
            .then(None)
            .when(row % 7 == 0)
            .then(math.nan)
            .otherwise("q"),
            y=pl.when(pl.col("g") == "north", pl.col("h") == 1).then(0).otherwise("y"),
            w=pl.when(pl.col("g") == "south", pl.col("h") == 2).then(0).otherwise("w") / 3,
            guess=(pl.col("q") > 0.5).cast(pl.Int64),
        )
        .with_columns(word=pl.col("y").replace_strict({1: "late", 0: "on time"}))
    )


def several():
    rng = np.random.default_rng(1)
    scores = rng.multinomial(10, [0.5, 0.3, 0.2], 120) / 10
    names = list(CLASSES)
    frame = pl.DataFrame(scores, list(CLASSES.values())).with_columns(
        animal=pl.Series([rng.choice(names, p=row) for row in scores]),
        guess=pl.Series(rng.choice([*names, "owl"], 120)),
        g=pl.Series(rng.choice(["a", "b", "c"], 120)),
        w=pl.Series(rng.integers(0, 3, 120)),
    )
    return frame.filter((pl.col("g") != "c") | (pl.col("animal") != "fox")).with_columns(
        **{f"is_{name}": pl.col("animal") == name for name in names},
        holes=pl.when(pl.col("g") != "b").then("p_dog"),
        packed=pl.struct(**CLASSES),
    )


def long():
    rows = several().unpivot(list(CLASSES.values()), index=["animal", "g", "w"], value_name="p")
    rows = rows.with_columns(kind=pl.col("variable").str.strip_prefix("p_"))
    return rows.filter((pl.col("g") != "a") | (pl.col("kind") != "dog")).with_columns(
        y=pl.col("animal") == pl.col("kind"), holes=pl.when(pl.col("kind") != "cat").then("p")
    )


CUSTOM = [
    fe.metrics.from_counts("odd", lambda c: (c.tp - c.fp).sqrt() + (c.fn - 9).log().fill_null(2)),
    fe.metrics.from_counts("powers", lambda c: (c.fp - c.fn) ** 0.5 + (c.fp - c.fn) ** 3),
    fe.metrics.from_counts("halves", lambda c: (c.tp > 3) / ((c.fp > 3) + 1) - (c.tn - c.fp - 1)),
    fe.metrics.from_counts("not_null", lambda c: ~(c.tp / c.positives > 0.5)),
    fe.metrics.from_counts("vast", lambda c: (c.tn * 1e30).floor() * (-c.fp / 9).exp()),
    fe.metrics.from_sweep("centred", lambda s: (s.tp - s.tp.mean()).clip(0, s.fp / s.tp).max()),
]
MULTILABEL = {name: f"is_{name}" for name in CLASSES}
WITH_HOLES = CLASSES | {"dog": "holes"}
OF_CLASSES = ["ap", "f1", "precision", "accuracy", "mcc", "tn", "log_loss", "brier", "ece"]
KEYS = ["g", "h"]

# Name: the data, the method, label, score and options. Spark is slow to start a query, so each
# call mixes several features.
CALLS = {
    "every metric": (binary, "metrics", "y", "tied", {"metrics": EVERY_METRIC, "by": KEYS}),
    "every metric, weighted": (
        binary,
        "metrics",
        "y",
        "p",
        {"metrics": EVERY_METRIC, "by": KEYS, "weight": "w"},
    ),
    "custom metrics": (binary, "metrics", "y", "tied", {"metrics": CUSTOM, "by": KEYS}),
    "models, subtotals and missing scores": (
        binary,
        "metrics",
        "word",
        ["single", "holes"],
        {"by": fe.cube(*KEYS), "missing": "drop", "pos_label": "late", "threshold": 0.7},
    ),
    "a prevalence and a threshold column": (
        binary,
        "metrics",
        "y",
        "single",
        {
            "by": KEYS,
            "prevalence": 0.05,
            "threshold": "cut",
            "metrics": ["ap", "net_benefit", "tp", "ece"],
        },
    ),
    "a set listed twice": (binary, "brier", "y", "p", {"by": fe.grouping_sets([], ["g"], [])}),
    "predicted labels": (binary, "metrics", "y", None, {"prediction": "guess", "pos_label": 0}),
    "confusion": (
        binary,
        "confusion",
        "word",
        ["p", "holes"],
        {"by": "g", "pos_label": "late", "normalize": "predicted", "missing": "drop"},
    ),
    "roc": (binary, "roc", "y", "tied", {"by": fe.rollup(*KEYS), "weight": "w"}),
    "thinned roc": (binary, "roc", "y", "p", {"max_points": 9}),
    "thinned pr": (
        binary,
        "pr",
        "y",
        ["p", "tied"],
        {"by": KEYS, "max_points": 7, "prevalence": 0.1},
    ),
    "sweep": (binary, "sweep", "y", "single", {"metrics": ["mcc", "net_benefit"]}),
    "given thresholds": (
        binary,
        "sweep",
        "y",
        ["single", "holes"],
        {
            "by": "g",
            "thresholds": [0.7, 0.1, 0.3, 1e300, -math.inf],
            "metrics": ["f1"],
            "missing": "drop",
        },
    ),
    "uniform bins": (binary, "calibration", "y", "single", {"by": KEYS, "weight": "w"}),
    "given edges": (
        binary,
        "calibration",
        "y",
        "single",
        {"bins": [0, 0.3, 0.7, 1], "prevalence": 0.1},
    ),
    "quantile bins": (binary, "calibration", "y", "tied", {"by": "g", "strategy": "quantile"}),
    "weighted quantile bins": (
        binary,
        "calibration",
        "y",
        "p",
        {"by": KEYS, "strategy": "quantile", "weight": "w", "bins": 40},
    ),
    "a column per class": (
        several,
        "metrics",
        "animal",
        CLASSES,
        {"by": "g", "metrics": [*OF_CLASSES, registered("multiclass")["top_k_accuracy"]]},
    ),
    "a row per class": (
        several,
        "metrics",
        "animal",
        WITH_HOLES,
        {"by": "g", "average": None, "metrics": ["ap", "tn"], "missing": "drop", "weight": "w"},
    ),
    "mAP from a struct": (
        several,
        "mean_average_precision",
        "animal",
        "packed",
        {"interpolated": True, "points": 101},
    ),
    "multilabel": (
        several,
        "metrics",
        MULTILABEL,
        CLASSES,
        {"average": "micro", "metrics": ["auc", "f1"]},
    ),
    "predicted classes": (
        several,
        "metrics",
        "animal",
        None,
        {"prediction": "guess", "by": "g", "average": "weighted"},
    ),
    "a square matrix": (
        several,
        "confusion",
        "animal",
        None,
        {"prediction": "guess", "by": "g", "weight": "w", "normalize": "actual"},
    ),
    "curves per class": (several, "pr", "animal", CLASSES, {}),
    "mAP from long rows": (
        long,
        "mean_average_precision",
        "y",
        "p",
        {"class_col": "kind", "by": fe.rollup("g")},
    ),
    "AP per class from long rows": (
        long,
        "average_precision",
        "y",
        "holes",
        {"class_col": "kind", "by": "g", "average": None, "missing": "drop"},
    ),
}

# The SQL is the same but for its spelling, so the many variations run on the quick engine alone.
VARIATIONS = {
    f"{layout}, {average}": (
        data,
        "metrics",
        label,
        score,
        {**options, "average": average, "by": fe.rollup("g")},
    )
    for layout, (data, label, score, options) in {
        "single-label": (several, "animal", CLASSES, {"metrics": OF_CLASSES, "weight": "w"}),
        "multilabel": (several, MULTILABEL, WITH_HOLES, {"missing": "drop"}),
        "predicted": (several, "animal", None, {"prediction": "guess", "metrics": ["tn", "kappa"]}),
        "predicted multilabel": (several, MULTILABEL, None, {"prediction": MULTILABEL}),
        "long": (long, "y", ["p", "holes"], {"class_col": "kind", "missing": "drop"}),
        "long, listed": (long, "y", "p", {"class_col": "kind", "classes": ["owl", *CLASSES]}),
    }.items()
    for average in ("macro", "weighted", "micro", None)
} | {
    f"{method} of {layout}, {extra}": (data, method, label, score, {**options, **extra, "by": "g"})
    for layout, (data, label, score, options) in {
        "single-label": (several, "animal", fe.models({"b": CLASSES, "a": "packed"}), {}),
        "multilabel": (several, MULTILABEL, CLASSES, {"weight": "w"}),
        "long": (long, "y", "p", {"class_col": "kind"}),
    }.items()
    for method, extra in [
        ("confusion", {"normalize": "all"}),
        ("roc", {"max_points": 4}),
        ("sweep", {"thresholds": [0.2, 0.3, 0.5, 0.6], "max_points": 3}),
        ("calibration", {"bins": 3, "strategy": "quantile"}),
    ]
}


# Spark plans these slowly, and other calls take it down the same paths.
SLOW_ON_SPARK = {
    "every metric",
    "every metric, weighted",
    "custom metrics",
    "a prevalence and a threshold column",
    "quantile bins",
    "thinned roc",
    "curves per class",
}


def awkward_probabilities():
    """Both tails down to the last bit, and each power of ten with its neighbours."""
    powers = np.array([float(f"1e-{k}") for k in range(1, 26)])
    near = [powers, np.nextafter(powers, 0), np.nextafter(powers, 1)]
    tails = np.concatenate([*near, 10 ** np.random.default_rng(0).uniform(-25, -0.3, 600)])
    return [0.0, 5e-324, 0.5, 1.0, *tails.tolist(), *(1 - tails).tolist()]
