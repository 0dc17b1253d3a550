"""The metrics of a ranked list, against brute force and scikit-learn."""

import contextlib

import brute_force as brute
import polars as pl
import pytest
from frames import KINDS, assert_same, call, predictions, tiny_chunks
from generated import REALS, frames, rows_by_group
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import ndcg_score

import frame_eval as fe


def at(k, *, local=True):
    names = ["recall_at_k", "ap_at_k", "ndcg_at_k"] if local else ["recall_at_k", "ap_at_k"]
    return {name: getattr(fe.metrics, name)(k) for name in names} | {"reciprocal_rank": "mrr"}


def by_brute_force(frame, k, names, weighted=False):
    values = [brute.retrieval_metrics(rows, k) for rows in rows_by_group(frame, weighted)]
    return {name: [value[name] for value in values] for name in names}


@pytest.mark.parametrize("chunks", [contextlib.nullcontext, tiny_chunks], ids=["whole", "split"])
@given(frame=frames(REALS), k=st.sampled_from([1, 3, 100]), counted=st.booleans())
def test_values_match_brute_force(frame, k, counted, chunks):
    frame = frame.filter(pl.col("w") > 0)
    options = {"by": "g", "weight": fe.counts("w") if counted else None, "metrics": at(k)}
    with chunks():
        found = call(frame, "polars", "metrics", "y", "p", **options)
    assert_same(found, by_brute_force(frame, k, at(k), counted))


@pytest.mark.parametrize("way", [*KINDS, "expressions", "duckdb", "postgres-sql"])
def test_ties_on_every_engine(measure, way):
    frame = predictions(200).with_columns(pl.col("p").round(1), g=pl.int_range(pl.len()) % 29)
    metrics = at(3, local=way in (*KINDS, "expressions"))
    found = measure(frame, "y", "p", by="g", metrics=metrics)
    assert_same(found, by_brute_force(frame, 3, metrics))


def test_ndcg_averages_ties_as_scikit_learn_does():
    frame = predictions(200).with_columns(pl.col("p").round(1))
    for k in (1, 7, 60, 500):
        found = frame.eval.metrics("y", "p", metrics=at(k))["ndcg_at_k"].item()
        assert found == pytest.approx(ndcg_score([frame["y"]], [frame["p"]], k=k))


def test_ap_over_the_whole_list_is_ap():
    frame = predictions(200).with_columns(pl.col("p").round(1))
    found = frame.eval.metrics("y", "p", metrics=["ap", fe.metrics.ap_at_k(200)])
    assert found["ap_at_k_200"].item() == pytest.approx(found["ap"].item())


@pytest.mark.parametrize("metric", ["mrr", fe.metrics.ndcg_at_k(3)], ids=str)
def test_ranks_refuse_sampling_weights(metric):
    for options in ({"weight": "w"}, {"prevalence": 0.1}):
        with pytest.raises(fe.EvalError, match="reads each row's rank"):
            predictions().eval.metrics("y", "p", metrics=metric, **options)
    with pytest.raises(fe.EvalError, match="reads each row's rank"):
        pl.col("p").eval.metric(metric, "y", weight="w")


def test_ndcg_is_refused_by_name_in_sql(duckdb):
    with pytest.raises(fe.EvalError, match=r"ndcg_at_k_3.* does not run on DuckDB"):
        duckdb.call(predictions(), "metrics", "y", "p", metrics=fe.metrics.ndcg_at_k(3))


@pytest.mark.parametrize("name", ["recall_at_k", "ap_at_k", "ndcg_at_k"])
@pytest.mark.parametrize("k", [0, 2.5, "3"])
def test_k_is_a_positive_whole_number(name, k):
    with pytest.raises(fe.EvalError, match="k "):
        getattr(fe.metrics, name)(k)
