"""Each unit's influence, against nudging that unit's weight and computing the value again."""

import numpy as np
import polars as pl
import pytest
from animals import LABELS, SCORES, animals, long_form
from frames import binary_metrics, predictions, tiny_chunks

import frame_eval as fe
from frame_eval.metrics.registry import resolve_all
from frame_eval.queries.query import Output, Query
from frame_eval.queries.shapes import PerGroup
from frame_eval.uncertainty.intervals import estimate, range_ratio
from frame_eval.uncertainty.methods import Method, paired_method
from frame_eval.uncertainty.options import Uncertainty

STEP, CLUSTERS = 1e-6, 6
OPTIONS = Uncertainty.parse({}, 0.95)
TOTALS = {"tp", "fp", "fn", "tn", "cost"}


def clustered(frame):
    row = pl.int_range(pl.len())
    return frame.with_columns(user=row * row % 17 % CLUSTERS, w=pl.col("w") + 0.5)


def summed_squares(frame, label, score, metrics, **options):
    """The sum of the units' squared influences, for each metric that has them."""

    def query(request):
        outputs = [
            Output(
                name,
                pl.Float64,
                estimate(m, request, OPTIONS).sandwich().uncorrected * range_ratio(m) ** 2,
            )
            for name, m in metrics.items()
            if paired_method(m, request, OPTIONS) in (Method.DELTA, Method.DELONG, Method.MCNEMAR)
        ]
        return Query(request, PerGroup(), outputs, by_class=request.average is None)

    return fe.evaluate(frame)._run(query, label, score, {"weight": "w", **options})


def by_nudging(frame, label, score, metrics, cluster, **options):
    def values(unit, step):
        nudged = frame.with_columns(pl.col("w") * (1 + step * (pl.col(cluster) == unit)))
        found = nudged.eval.metrics(label, score, metrics=metrics, weight="w", **options)
        return found.select(list(metrics)).to_numpy()

    units = frame[cluster].unique()
    return sum(((values(u, STEP) - values(u, -STEP)) / (2 * STEP)) ** 2 for u in units)


def check(frame, label, score, metrics, cluster="user", **options):
    found = summed_squares(frame, label, score, metrics, cluster=cluster, **options)
    metrics = {name: m for name, m in metrics.items() if name in found.columns}
    assert len(metrics) > 2
    frame = frame.with_row_index("row")
    expected = by_nudging(frame, label, score, metrics, cluster or "row", **options)
    for k, name in enumerate(metrics):
        assert found[name].to_list() == pytest.approx(expected[:, k], rel=1e-5, abs=1e-12), name


@pytest.mark.parametrize("cluster", ["user", None])
@pytest.mark.parametrize("prevalence", [None, 0.1])
def test_every_binary_metric(prevalence, cluster):
    frame = clustered(predictions(30 if cluster is None else 90)).with_columns(pl.col("p").round(1))
    metrics = {name: m for name, m in binary_metrics().items() if name not in TOTALS}
    with tiny_chunks(16):
        check(frame, "y", "p", metrics, cluster, prevalence=prevalence)


@pytest.mark.parametrize("average", ["macro", "weighted", "micro", None])
@pytest.mark.parametrize("layout", ["single-label", "multilabel", "long"])
def test_averages(layout, average):
    names = ["roc_auc", "ap", "gini", "precision", "specificity", "f1", "accuracy", "mcc", "kappa"]
    metrics = resolve_all([*names, "balanced_accuracy", "log_loss", "brier"])
    frame, options = animals(60, levels=5), {"average": average}
    if layout != "single-label":
        options["threshold"] = 0.3
    if layout == "long":
        check(clustered(long_form(frame)), "y", "p", metrics, class_col="animal", **options)
    else:
        check(
            clustered(frame), LABELS if layout == "multilabel" else "y", SCORES, metrics, **options
        )


def test_rows_of_no_weight_have_no_influence():
    frame, metrics = predictions(80).with_columns(user=np.arange(80) % 7), ["auc", "ap", "brier"]
    for options in ({}, {"cluster": "user"}):
        with_them, without = (
            f.eval.metrics("y", "p", metrics=metrics, weight="w", ci=0.95, **options)
            for f in (frame, frame.filter(pl.col("w") > 0))
        )
        assert with_them.row(0)[2:] == pytest.approx(without.row(0)[2:])
