"""Graded relevance, and the metrics that are named with an @."""

import math

import numpy as np
import polars as pl
import pytest
from frames import assert_same, call, tiny_chunks
from sklearn.metrics import ndcg_score

import frame_eval as fe

GRADED = fe.graded("grade")


def judged(queries=6, rows=240, seed=0):
    rng = np.random.default_rng(seed)
    grade = rng.choice([0, 0, 0, 0.5, 1, 2, 3], rows)
    columns = {"query": rng.integers(0, queries, rows), "grade": grade}
    score = (grade + rng.normal(0, 2, rows)).round()
    return pl.DataFrame(columns | {"score": score, "copies": rng.integers(0, 4, rows)})


@pytest.mark.parametrize("queries", [1, 6])
@pytest.mark.parametrize("exponential", [False, True])
def test_ndcg_with_ties_is_scikit_learns(kind, queries, exponential):
    frame, metric = judged(queries), fe.metrics.ndcg_at_k(10, exponential=exponential)
    gain = 2 ** pl.col("grade") - 1 if exponential else pl.col("grade")
    lists = frame.group_by("query").agg("score", gain=gain).sort("query").rows()
    expected = [ndcg_score([gains], [scores], k=10) for _, scores, gains in lists]
    label = fe.graded("grade", relevant=2)  # the cut must not change the gains
    with tiny_chunks():
        found = call(frame, kind, "metrics", label, "score", metrics={"v": metric}, by="query")
    assert_same(found, {"v": expected})
    each = frame.group_by("query").agg(v=pl.col("score").eval.metric(metric, label)).sort("query")
    assert each["v"].to_list() == pytest.approx(expected)


def test_whole_grades_give_what_their_floats_give():
    frame, options = judged().cast({"grade": pl.Int8}), {"metrics": "ndcg@10", "by": "query"}
    as_floats = frame.cast({"grade": pl.Float32})
    found = call(frame, "polars", "metrics", GRADED, "score", **options)
    assert_same(found, call(as_floats, "polars", "metrics", GRADED, "score", **options))


def test_unretrieved_documents_are_in_the_ideal_order_as_in_trec_eval():
    pytrec_eval = pytest.importorskip("pytrec_eval")
    frame = judged().with_row_index("doc").cast({"grade": pl.Int64})
    distinct = (pl.col("score") + pl.col("doc") / 1000).round(3)
    frame = frame.with_columns(score=pl.when(pl.col("doc") % 4 > 0).then(distinct))

    def nested(value):
        lists = frame.drop_nulls(value).group_by("query").agg(pl.col("doc").cast(str), value)
        return {str(query): dict(zip(*pair, strict=True)) for query, *pair in lists.rows()}

    theirs = {"ndcg@10": "ndcg_cut_10", "precision@10": "P_10", "recall@10": "recall_10"}
    theirs |= {"ap@10": "map_cut_10", "hit_rate@1": "success_1", "mrr@99": "recip_rank"}
    judge = pytrec_eval.RelevanceEvaluator(nested("grade"), set(theirs.values()), relevance_level=2)
    values = [row for _, row in sorted(judge.evaluate(nested("score")).items())]
    options = {"metrics": list(theirs), "by": "query", "missing": "unretrieved"}
    found = call(frame, "polars", "metrics", fe.graded("grade", 2), "score", **options)
    assert_same(found, {ours: [row[name] for row in values] for ours, name in theirs.items()})


def test_counted_rows_are_the_rows_written_out():
    frame, options = judged(), {"metrics": "ndcg@25", "by": "query"}
    repeated = frame[np.repeat(np.arange(len(frame)), frame["copies"])]
    found = call(frame, "polars", "metrics", GRADED, "score", weight=fe.counts("copies"), **options)
    assert_same(found, call(repeated, "polars", "metrics", GRADED, "score", **options))


def test_grades_of_0_and_1_give_the_binary_bootstrap():
    frame = judged().with_columns(grade=pl.col("grade") >= 1)
    options = {"metrics": "ndcg@50", "ci": 0.9, "resamples": 50, "by": "query"}
    found = call(frame, "polars", "metrics", GRADED, "score", **options)
    assert_same(found, call(frame, "polars", "metrics", "grade", "score", **options))


def test_other_metrics_take_the_cut(measure):
    frame = judged().cast({"grade": pl.Int32}).with_columns(y=pl.col("grade") >= 2)
    options = {"metrics": {"auc": "roc_auc", "mrr": "mrr@3", "hit": "hit_rate@3"}, "by": "query"}
    expected = frame.eval.metrics("y", "score", **options).select("auc", "mrr", "hit")
    found = measure(frame, fe.graded("grade", relevant=2), "score", **options)
    assert_same(found, expected.to_dict(as_series=False))


def test_a_query_with_no_gain_has_no_ndcg(kind):
    frame = {"q": [1, 1, 2, 2], "grade": [0, 0, 0, 0.5], "score": [2, 1, 2, 1]}
    found = call(frame, kind, "metrics", GRADED, "score", metrics="ndcg@2", by="q")
    assert_same(found, {"n_pos": [0, 0], "ndcg@2": [None, 1 / math.log2(3)]})
    found = call(judged().clear(), kind, "metrics", GRADED, "score", metrics="ndcg@2")
    assert found["ndcg@2"] == [None]


@pytest.mark.parametrize(
    ("grade", "words"),
    [(-1, "runs from -1 to 2"), (math.inf, "finite grades"), (None, "missing"), ("A", "text")],
)
def test_a_bad_grade_is_refused_by_its_column(kind, grade, words):
    with pytest.raises(fe.EvalError, match=f"'grade'.*{words}"):
        call({"grade": [2, grade], "p": [1, 2]}, kind, "roc_auc", GRADED, "p")


def test_exponential_gain_is_right_up_to_its_limit_and_refused_past_it(kind):
    def ndcg(grade, exponential=True):
        frame = {"grade": [grade - 1, grade], "p": [2, 1]}
        metrics = {"ndcg": fe.metrics.ndcg_at_k(1, exponential=exponential)}
        return call(frame, kind, "metrics", GRADED, "p", metrics=metrics)

    assert_same(ndcg(500), {"ndcg": [0.5]})
    assert_same(ndcg(1024, exponential=False), {"ndcg": [1023 / 1024]})
    with pytest.raises(fe.EvalError, match=r"'grade' runs from 1023 to 1024.*up to 500"):
        ndcg(1024)


def test_an_expression_has_the_same_limit_on_exponential_gain():
    ndcg = pl.col("p").eval.ndcg_at_k(GRADED, k=1, exponential=True)
    with pytest.raises(fe.EvalError, match="up to 500"):
        pl.DataFrame({"grade": [1023, 1024], "p": [2, 1]}).select(ndcg)


def test_a_code_can_be_ignored_and_a_null_dropped(kind):
    frame = {"grade": [-1, None, 1, 3], "p": [4, 3, 2, 1]}
    found = call(frame, kind, "metrics", GRADED, "p", metrics="ndcg@1", ignore=-1, missing="drop")
    assert_same(found, {"n_dropped": [2], "ndcg@1": [1 / 3]})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"metrics": "f1@10"}, "Choose from: 'precision@10'"),
        ({"metrics": "ndcg@k"}, "Unknown metric 'ndcg@k'"),
        ({"metrics": "ndcg@0"}, "k must be a whole number of at least 1"),
        ({"pos_label": 2}, "relevant="),
        ({"class_col": "query"}, "one column of grades"),
    ],
)
def test_bad_requests_are_refused(options, words):
    with pytest.raises(fe.EvalError, match=words):
        judged().eval.metrics(GRADED, "score", **options)


def test_graded_ndcg_is_refused_in_sql(duckdb):
    with pytest.raises(fe.EvalError, match=r"ndcg@3.* does not run on DuckDB"):
        duckdb.call(judged(), "metrics", GRADED, "score", metrics="ndcg@3")
    with pytest.raises(fe.EvalError, match="one plain label column"):
        fe.summary_sql("judged", GRADED, "score")
