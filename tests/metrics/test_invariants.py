"""What must hold for every registered metric."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import polars as pl
import pytest
from frames import (
    KINDS,
    assert_same,
    binary_metrics,
    call,
    columns_of,
    predictions,
    registered,
    tiny_chunks,
    weighing_copies,
)
from generated import REALS, frames, shuffled
from hypothesis import given
from hypothesis import strategies as st

import frame_eval as fe

ALL = binary_metrics()


def measured(frame, kind="polars", **options):
    found = call(frame, kind, "metrics", "y", "p", metrics=ALL, **options)
    return {name: found[name] for name in ALL}


@given(frame=frames(), weight=st.sampled_from([None, "w"]))
def test_row_order_and_frame_kind_are_irrelevant(frame, weight):
    expected = measured(frame, by="g", weight=weight)
    for kind in KINDS:
        assert_same(measured(shuffled(frame), kind, by="g", weight=weight), expected)


@given(frame=frames())
def test_a_group_gets_what_it_would_alone(frame):
    grouped = measured(frame, by="g")
    for place, key in enumerate(frame["g"].unique().sort()):
        assert_same(
            {n: v[place : place + 1] for n, v in grouped.items()}, measured(frame.filter(g=key))
        )


@given(frame=frames())
def test_whole_weights_are_copies(frame):
    copies = frame[[row for row, w in enumerate(frame["w"]) for _ in range(int(w))]]
    assert_same(measured(frame, weight="w"), weighing_copies(measured(copies)))
    assert_same(measured(frame, weight=fe.counts("w")), measured(copies))
    for curve in ("roc", "pr", "sweep"):
        assert_same(
            call(frame, "polars", curve, "y", "p", weight="w"),
            call(copies, "polars", curve, "y", "p"),
        )


@given(frame=frames(), prevalence=st.sampled_from([0.01, 0.5]))
def test_prevalence_is_a_reweighting(frame, prevalence):
    both = pl.concat(
        [
            frame.with_columns(pl.col("w") + 1),
            pl.DataFrame({"y": [0, 1], "p": 0.4, "w": 1.0, "g": [0, 0]}),
        ]
    )
    share = pl.when(y=1).then(prevalence).otherwise(1 - prevalence)
    restated = both.with_columns(
        w=pl.col("w") * share * pl.col("w").sum() / pl.col("w").sum().over("y")
    )
    assert_same(
        measured(both, weight="w", prevalence=prevalence),
        weighing_copies(measured(restated, weight="w")),
    )
    for method in ("pr", "calibration", "confusion"):
        expected = call(restated, "polars", method, "y", "p", weight="w")
        assert_same(
            call(both, "lazy", method, "y", "p", weight="w", prevalence=prevalence), expected
        )


@given(frame=frames(), weight=st.sampled_from([None, "w"]))
def test_values_stay_in_their_stated_range(frame, weight):
    # Results are clipped to the range, so only a copy without one shows the formula's own value.
    unclipped = {name: replace(m, lower=-math.inf, upper=math.inf) for name, m in ALL.items()}
    found = call(frame, "polars", "metrics", "y", "p", metrics=unclipped, by="g", weight=weight)
    for name, metric in ALL.items():
        low, high = metric.lower - 1e-12, metric.upper + 1e-12
        assert all(value is None or low <= value <= high for value in found[name]), name


@given(frame=frames(REALS), dtype=st.sampled_from([pl.Float32, pl.Float64]))
def test_a_threshold_from_a_curve_reproduces_its_point(frame, dtype):
    frame, counts = frame.with_columns(pl.col("p").cast(dtype)), registered("count")
    for point in frame.eval.sweep("y", "p", metrics=counts, max_points=3).to_dicts():
        found = call(
            frame, "lazy", "metrics", "y", "p", metrics=counts, threshold=point.pop("threshold")
        )
        # Net benefit reads the threshold itself, which is the same number in both.
        assert_same(found, {name: [value] for name, value in point.items()})


@pytest.mark.parametrize("method", ["roc", "pr", "sweep"])
@given(frame=frames(REALS), most=st.integers(2, 8), weight=st.sampled_from([None, "w"]))
def test_thinning_keeps_both_ends_and_invents_nothing(frame, most, weight, method):
    curve = getattr(frame.eval, method)
    whole = curve("y", "p", by="g", weight=weight)
    with tiny_chunks():
        thin = curve("y", "p", by="g", weight=weight, max_points=most)
    for (key,), part in whole.group_by("g"):
        rows, kept = part.rows(), thin.filter(g=key).rows()
        assert (kept[0], kept[-1]) == (rows[0], rows[-1])
        assert set(kept) <= set(rows)
        assert len(kept) <= most
        assert kept == rows or len(rows) > most


@given(
    frame=frames(),
    holes=st.lists(st.tuples(st.sampled_from("ypw"), st.integers(0, 39), st.booleans())),
)
def test_dropping_missing_rows_equals_never_having_them(frame, holes):
    frame = frame.cast({"y": pl.Float64})
    for name, row, as_nan in holes:
        hole = pl.when(pl.int_range(pl.len()) == row).then(math.nan if as_nan else None)
        frame = frame.with_columns(hole.otherwise(name).alias(name))
    clean = frame.fill_nan(None).drop_nulls()
    for metrics in (ALL, ["f1", "ece"]):
        found = call(
            frame, "lazy", "metrics", "y", "p", weight="w", metrics=metrics, missing="drop"
        )
        expected = call(clean, "polars", "metrics", "y", "p", weight="w", metrics=metrics)
        assert_same(found, expected | {"n_dropped": [frame.height - clean.height]})
    for method in ("calibration", "confusion", "roc"):
        expected = call(clean, "polars", method, "y", "p", weight="w")
        assert_same(call(frame, "lazy", method, "y", "p", weight="w", missing="drop"), expected)


def test_calls_from_several_threads_do_not_disturb_each_other():
    inputs = [predictions(3000, seed) for seed in range(8)]

    def run(frame):
        return columns_of(frame.lazy().eval.metrics("y", "p", by="g"))

    expected = [run(frame) for frame in inputs]
    with tiny_chunks(256), ThreadPoolExecutor(8) as pool:
        for found, wanted in zip(pool.map(run, inputs), expected, strict=True):
            assert_same(found, wanted)
