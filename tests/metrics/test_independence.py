"""A value depends on its own rows alone: not on other metrics, other groups or a weight's unit."""

import polars as pl
import pytest
from databases import on_frame, on_relation
from frames import KINDS, assert_same, binary_metrics, predictions, registered, weighing_copies
from samples import CLASSES, EVERY_METRIC, several

import frame_eval as fe

TINY = 1e-162  # its square is below the smallest float
# These are in the unit of the weights, or take a parameter that is.
IN_UNITS = {"tp", "fp", "fn", "tn", "cost", "precision_at_k", "recall_at_k", "ap_at_k"}


def test_balanced_accuracy_of_one_class_is_null_beside_any_metric(ask):
    data = pl.DataFrame({"y": [1, 1, 1, 1], "guess": [1, 1, 0, 1]})
    for metrics in (["balanced_accuracy"], ["balanced_accuracy", "f1"]):
        found = ask(data, "metrics", "y", prediction="guess", metrics=metrics)
        assert found["balanced_accuracy"] == [None]


@pytest.mark.parametrize(
    ("y", "guess"),
    [([1, 1, 1], [1, 0, 1]), ([0, 0], [0, 0]), ([-1, 1], [1, 1]), ([True, True], [True, False])],
)
def test_a_count_metric_alone_is_as_among_the_others(y, guess):
    data, metrics = pl.DataFrame({"y": y, "guess": guess}), registered("count")
    del metrics["net_benefit"]  # predicted labels have no threshold
    together = data.eval.metrics("y", prediction="guess", metrics=metrics)
    for name, metric in metrics.items():
        alone = data.eval.metrics("y", prediction="guess", metrics={name: metric})
        assert alone[name].item() == together[name].item(), name


@pytest.mark.parametrize("weight", [None, "w"])
def test_any_metric_alone_is_as_among_the_others(kind, weight):
    data, options = (
        predictions(40).with_columns(pl.col("p").round(1)),
        {"by": "g", "weight": weight},
    )
    together = on_frame(kind, data, "y", "p", metrics=binary_metrics(), **options)
    for name, metric in binary_metrics().items():
        assert_same(together, on_frame(kind, data, "y", "p", metrics={name: metric}, **options))


def test_a_heavy_row_does_not_swallow_the_top_ones(measure):
    data = pl.DataFrame({"y": [0, 1, 1], "p": [0.9, 0.8, 0.1], "w": [1.0, 1.0, 1e16]})
    metrics = {f"top_{k}": fe.metrics.precision_at_k(k) for k in (1, 2, 4)}
    found = measure(data, "y", "p", weight="w", metrics=metrics)
    assert_same(found, {"top_1": [0.0], "top_2": [0.5], "top_4": [0.75]})


def in_two_units(data):
    return pl.concat(data.with_columns(unit=pl.lit(u), w=pl.col("w") * u) for u in (TINY, 1.0))


def assert_alike_in_both_units(found, metrics):
    tiny, plain = ({k: found[k][row] for k in metrics if k not in IN_UNITS} for row in (0, 1))
    assert None not in plain.values()
    assert tiny == pytest.approx(plain, rel=1e-9)


@pytest.mark.parametrize("way", [*KINDS, "duckdb", "duckdb-sql", "postgres-sql"])
def test_tiny_weights_beside_plain_ones(measure, way):
    metrics = weighing_copies(binary_metrics() if way in KINDS else EVERY_METRIC)
    data = in_two_units(predictions(60).with_columns(pl.col("p").round(1)))
    found = measure(data, "y", "p", weight="w", by="unit", metrics=metrics)
    assert_alike_in_both_units(found, metrics)


@pytest.mark.parametrize("average", ["macro", "weighted", "micro"])
def test_tiny_weights_over_classes(duckdb, average):
    metrics = {
        name: m for name, m in weighing_copies(EVERY_METRIC).items() if name != "net_benefit"
    }
    metrics |= {"top_k": fe.metrics.top_k_accuracy(2)}
    data, options = in_two_units(several()), {"weight": "w", "by": "unit", "average": average}
    found = on_relation(duckdb, data, "animal", CLASSES, metrics=metrics, **options)
    assert_alike_in_both_units(found, metrics)
    metrics |= registered("multiclass")
    found = on_frame("polars", data, "animal", CLASSES, metrics=metrics, **options)
    assert_alike_in_both_units(found, metrics)
