"""What bounds a call's memory, judged by the sizes of the things that it holds."""

import tracemalloc
from unittest import mock

import numpy as np
import polars as pl
import pytest
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal

import frame_eval as fe
from frame_eval.engines.local import execute

MODELS = [f"p{m}" for m in range(12)]


def many_models(rows):
    rng = np.random.default_rng(0)
    columns = {"y": rng.integers(2, size=rows), "g": rng.integers(3, size=rows)}
    return pl.DataFrame(columns | {name: rng.random(rows) for name in ["w", *MODELS]})


@pytest.mark.parametrize("rows", [2000, 20_000])
def test_lazy_ece_of_many_models_scans_once_and_holds_a_row_for_each_bin(rows, monkeypatch):
    frame, scans, held, run = many_models(rows), [], [], execute.execute

    def source(with_columns, *_):
        scans.append(with_columns)
        yield from frame.select(with_columns).iter_slices(1000)

    def spy(program, sums, *others):
        held.append(sums.height)
        return run(program, sums, *others)

    expected = frame.eval.ece("y", MODELS, by="g")
    monkeypatch.setattr(execute, "execute", spy)
    plan = register_io_source(source, schema=frame.schema).eval.ece("y", MODELS, by="g")
    assert_frame_equal(plan.collect(engine="streaming"), expected)
    assert (len(scans), held) == (1, [3 * len(MODELS) * 10])


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@pytest.mark.parametrize("by", [None, fe.rollup("g")], ids=["whole", "rollup"])
@pytest.mark.parametrize("rows", [0, 500])
def test_stacked_models_keep_their_own_dtypes_and_missing_rows(rows, by, engine):
    frame = many_models(rows).with_columns(
        pl.col("p0").round(1).cast(pl.Float32),
        pl.col("p1").round(1),
        pl.col("p2") > 0.5,
        pl.col("p3").round().cast(pl.Int8),
        pl.when(pl.col("g") > 0).then("p4"),
        pl.when(pl.col("p5") > 0.2).then("p5").otherwise(np.nan),
        pl.col("p6").round(2).cast(pl.Decimal(4, 2)),
        p7=None,
    )
    metrics = {"f1": "f1", "brier": "brier", "ece": "ece", "coarse": fe.metrics.ece(3)}
    options = {"by": by, "weight": "w", "missing": "drop", "threshold": 0.7, "metrics": metrics}
    found = frame.lazy().eval.metrics("y", MODELS, **options).collect(engine=engine)
    assert_frame_equal(found, frame.eval.metrics("y", MODELS, **options))


@pytest.mark.parametrize("score", [1.5, None])
def test_a_stacked_model_is_named_for_its_own_bad_rows(score):
    frame = many_models(100).with_columns(p5=pl.when(pl.col("g") > 0).then("p5").otherwise(score))
    with pytest.raises(fe.EvalError, match="'p5'") as eager:
        frame.eval.ece("y", MODELS)
    with pytest.raises(fe.EvalError) as streamed:
        frame.lazy().eval.ece("y", MODELS).collect()
    assert str(eager.value) in str(streamed.value)


def test_clustered_gaps_hold_no_value_for_each_pair_of_levels_and_cluster():
    levels, users = 100, 200
    i = np.arange(levels * users)
    frame = many_models(len(i)).with_columns(day=i % levels, user=i // levels)
    call = {"across": "day", "cluster": "user", "metrics": "recall"}
    frame.head(200).eval.gaps("y", "p0", **call)  # SciPy's imports are not the call's memory
    with mock.patch.object(pl.DataFrame, "join", side_effect=AssertionError("not traced")):
        tracemalloc.start()
        frame.eval.gaps("y", "p0", **call)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 8 * levels**2 * users / 2
