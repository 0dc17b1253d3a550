"""The paths that only large or repetitive data takes: that they are taken, and what they find."""

import contextlib
import datetime as dt
import math
import threading
from decimal import Decimal
from unittest import mock

import brute_force as brute
import numpy as np
import polars as pl
import pytest
from frames import assert_same, binary_metrics, call, predictions, registered, tiny_chunks
from generated import REALS, frames, repetitive_frames, rows_by_group
from hypothesis import given
from hypothesis import strategies as st

import frame_eval as fe
from frame_eval import threads
from frame_eval.engines.local import codes
from frame_eval.engines.local.sort import keys, packing, parts


@contextlib.contextmanager
def reaching(module, name):
    with mock.patch.object(module, name, wraps=getattr(module, name)) as spy:
        yield spy
    assert spy.called, f"{name} was never reached"


def crowded_table():
    """Makes many guesses wrong."""
    return mock.patch.object(codes, "_SLOTS_PER_VALUE", 1)


tables = pytest.mark.parametrize(
    "table", [contextlib.nullcontext, crowded_table], ids=["roomy", "crowded"]
)


def copies_as_weights(frame):
    return rows_by_group(frame.group_by("y", "p", "g").len("w"), True)


@tables
def test_repeated_scores_are_counted_to_the_same_values(table):
    @given(frame=repetitive_frames(REALS))
    def ranking(frame):
        metrics = registered("ranking", "count")
        found = call(frame, "polars", "metrics", "y", "p", by="g", metrics=metrics, threshold=0.5)
        expected = [
            brute.ranking_metrics(rows) | brute.count_metrics(rows, 0.5)
            for rows in copies_as_weights(frame)
        ]
        assert_same(found, {name: [values[name] for values in expected] for name in metrics})
        assert found["n"] == frame.group_by("g").len().sort("g")["len"].to_list()

    @given(frame=repetitive_frames())
    def probability(frame):
        metrics = registered("probability") | {"ece_4_quantile": fe.metrics.ece(4, "quantile")}
        found = call(frame, "polars", "metrics", "y", "p", by="g", metrics=metrics)
        expected = [brute.probability_metrics(rows) for rows in copies_as_weights(frame)]
        assert_same(found, {name: [values[name] for values in expected] for name in metrics})

    for check in (ranking, probability):
        with tiny_chunks(32), table(), reaching(parts, "_counted"):
            check()


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("roc", {}),
        ("pr", {"prevalence": 0.02}),
        ("sweep", {}),
        ("calibration", {"strategy": "quantile"}),
        ("calibration", {"strategy": "isotonic"}),
        ("choose_threshold", {"maximize": "f1"}),
        ("metrics", {"metrics": binary_metrics(), "prevalence": 0.02}),
        ("metrics", {"metrics": ["roc_auc", "brier"], "ci": 0.9}),
    ],
    ids=lambda value: value if isinstance(value, str) else "-".join(value),
)
@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64], ids=str)
def test_counting_repeats_changes_no_table(method, options, dtype):
    frame = predictions(2000).with_columns(
        pl.when(pl.col("q") < 0.02).then("p").otherwise(pl.col("p").round(1)).cast(dtype)
    )
    expected = call(frame, "polars", method, "y", "p", by="g", **options)
    with tiny_chunks(256), reaching(parts, "_counted"):
        found = call(frame, "polars", method, "y", "p", by="g", **options)
    assert_same(found, expected)


def assert_sweeps_as_brute_force(frame, weight=None):
    found = call(frame, "polars", "sweep", "y", "p", by="g", weight=weight)
    assert list(zip(*(found[c] for c in ("threshold", "tp", "fp", "fn", "tn")), strict=True)) == [
        (t, *brute.cells(rows, t))
        for rows in rows_by_group(frame, weight)
        for t in brute.thresholds(rows)
    ]


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("library", ["_by_numpy", "_by_polars", "_by_radix"])
def test_each_sort_leads_to_the_same_sweep(library, weight):
    @given(frame=st.one_of(frames(REALS), frames()))
    def check(frame):
        assert_sweeps_as_brute_force(frame, weight)

    with (
        tiny_chunks(),
        reaching(keys, library) as chosen,
        mock.patch.multiple(keys, _TRIAL_KEYS=0, _fastest_sort=lambda: chosen),
    ):
        check()


SIGNED = st.one_of(
    st.sampled_from([0.0, -0.0, 1.0, -1.0, math.nextafter(-1, 0), 1e-70, -1e70]),
    st.floats(1e-20, 1e20).flatmap(lambda x: st.sampled_from([x, -x])),
)


@pytest.mark.parametrize("scale", [1, 2.0**-700, 2.0**400], ids=["plain", "tiny", "huge"])
def test_signed_scores_share_a_key_with_their_labels_and_lose_no_digit(scale):
    @given(frame=frames(SIGNED))
    def check(frame):
        frame = frame.with_columns(pl.col("p") * scale)
        assert_sweeps_as_brute_force(frame)

    with tiny_chunks(), reaching(packing, "_signed"):
        check()


def test_signed_scores_leave_room_for_what_was_never_retrieved():
    frame = pl.DataFrame({"y": [1, 0, 1, 0, 1, 0], "p": [2.0, -0.5, -1.0, -3.0, None, None]})
    with reaching(packing, "_signed"):
        found = frame.eval.average_precision("y", "p", missing="unretrieved")
    assert found["average_precision"].item() == pytest.approx((1 + 2 / 3) / 3)


KEYS = {
    "text": (pl.String, ["", "a", "A", "a ", "é", "a" * 40, "a" * 41]),
    "category": (pl.Categorical, ["b", "a", "", "c"]),
    "float": (pl.Float64, [0.0, -0.0, 1.5, math.inf, -math.inf, 5e-324]),
    "wide integer": (pl.Int128, [0, -1, 2**64, 2**64 + 1, -(2**100)]),
    "decimal": (pl.Decimal(10, 2), [Decimal("0.10"), Decimal("-0.01"), Decimal(7)]),
    "date": (pl.Date, [dt.date(1969, 12, 31), dt.date(1970, 1, 1), dt.date(2024, 2, 29)]),
    "boolean": (pl.Boolean, [True, False]),
}


@tables
@pytest.mark.filterwarnings("ignore::frame_eval.EvalWarning")
@pytest.mark.parametrize("name", KEYS)
def test_guessed_keys_keep_rare_values_apart(name, table):
    dtype, values = KEYS[name]

    @given(copies=st.lists(st.sampled_from([0, 1, 1, 200]), min_size=8, max_size=8))
    def check(copies):
        column = [key for key, n in zip([None, *values], copies, strict=False) for _ in range(n)]
        column = [column[i] for i in np.random.default_rng(0).permutation(len(column))]
        frame = predictions(len(column)).with_columns(g=pl.Series(column, dtype=dtype))
        found = call(frame, "polars", "metrics", "y", "p", by="g", metrics=["roc_auc"])
        distinct = sorted(set(column) - {None}) + [None] * (None in column)
        rows = [[(y, p, 1) for y, p, g in frame["y", "p", "g"].rows() if g == k] for k in distinct]
        assert (found["g"], found["n"]) == (distinct, [len(held) for held in rows])
        assert found["n_pos"] == [sum(y for y, *_ in held) for held in rows]

    with tiny_chunks(64), table(), reaching(codes, "Guesser"):
        check()


@pytest.mark.parametrize("library", ["numpy", "polars", "radix"])
def test_a_setting_chooses_the_sort(library, monkeypatch):
    monkeypatch.setenv("FRAME_EVAL_SORT", library)
    assert keys._fastest_sort.__wrapped__() is getattr(keys, f"_by_{library}")


@pytest.mark.parametrize("weight", [None, "w"])
def test_small_buckets_that_share_a_part_keep_their_own_thresholds(weight):
    frame = predictions(3000).with_columns(g=(pl.col("q") * 30).cast(pl.Int64))
    chosen = frame.eval.choose_threshold("y", "p", by="g", maximize="accuracy")
    options = {"by": "g", "weight": weight, "threshold": chosen, "metrics": binary_metrics()}
    expected = call(frame, "polars", "metrics", "y", "p", **options)
    with tiny_chunks(512), reaching(parts, "_joined") as spy:
        assert_same(call(frame, "polars", "metrics", "y", "p", **options), expected)
    assert max(len(buckets) for (buckets,), _ in spy.call_args_list) > 1


@pytest.mark.parametrize("on_caller", [True, False])
def test_an_error_on_any_thread_reaches_the_caller(on_caller):
    caller, both_at_work = threading.current_thread(), threading.Barrier(2, timeout=30)

    def work(_):
        both_at_work.wait()
        if (threading.current_thread() is caller) == on_caller:
            raise KeyError("lost")

    with mock.patch.object(pl, "thread_pool_size", return_value=2):
        with pytest.raises(KeyError, match="lost"):
            threads.parallel(work, range(2))
        assert threads.workers() == 2
