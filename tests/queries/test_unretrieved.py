"""`missing="unretrieved"`: against brute force, trec_eval, VOC and COCO, and on every engine."""

import contextlib
import math

import brute_force as brute
import numpy as np
import polars as pl
import pytest
import pytrec_eval
from databases import check
from frames import KINDS, assert_same, call, predictions, registered, tiny_chunks
from generated import POSITIVE, REALS, frames, rows_by_group, shuffled
from hypothesis import given
from hypothesis import strategies as st
from samples import CLASSES, MULTILABEL, long, several

import frame_eval as fe

UNRETRIEVED = {"missing": "unretrieved"}
TIED_LAST = ["roc_auc", "gini", "ks", "eer", "partial_auc"]
RANKING = registered("ranking") | {"ap_11": fe.metrics.interpolated_ap(11)}
HOLES = st.sampled_from([None, math.nan])
SCORES = [st.one_of(s, HOLES) for s in (REALS, POSITIVE, st.just(-math.inf), st.just(0.0))]
paths = pytest.mark.parametrize(
    "chunks", [contextlib.nullcontext, tiny_chunks], ids=["whole", "split"]
)


def ranks_with_holes_last(frame):
    return frame.with_columns(pl.col("p").fill_nan(None).rank("dense").fill_null(0))


def points(rows):
    """(threshold, tp, fp, fn, tn) at each score that was retrieved."""
    listed = [row for row in rows if row[1] is not None]
    never = brute.cells([(y, math.nan, w) for y, p, w in rows if p is None], 0)
    return [
        (t, *(a + b for a, b in zip(brute.cells(listed, t), never, strict=True)))
        for t in brute.thresholds(listed)
    ]


def by_brute_force(rows):
    positives, negatives = (sum(w for y, _, w in rows if y == label) for label in (1, 0))
    table, total = points(rows), sum(int(w) for *_, w in rows)

    def best(tp):
        return max((t / (t + f) for _, t, f, *_ in table if t >= tp), default=0)

    def area(height):
        before = [0, *(tp for _, tp, *_ in table)]
        steps = zip(before, table, strict=False)
        return sum((tp - last) * height(tp, fp) for last, (_, tp, fp, *_) in steps) / positives

    def recalls(is_allowed):
        return [tp / positives for _, tp, fp, *_ in table if is_allowed(tp, fp)]

    return brute.retrieval_metrics(rows) | brute.defined(
        {
            "average_precision": lambda: area(lambda tp, fp: tp / (tp + fp)),
            "interpolated_ap": lambda: area(lambda tp, _: best(tp)),
            "ap_11": lambda: sum(best(positives * k / 10) for k in range(11)) / 11 + 0 / positives,
            "recall_at_fpr": lambda: max(
                [0 / (positives * negatives), *recalls(lambda _, fp: 4 * fp <= negatives)]
            ),
            "recall_at_alert_rate": lambda: max(
                [0 / positives, *recalls(lambda tp, fp: tp + fp <= brute.exact("rate") * total)]
            ),
            "recall_at_precision": lambda: max(recalls(lambda tp, fp: 2 * tp >= 3 * fp)),
            "precision_at_recall": lambda: max(
                tp / (tp + fp) for _, tp, fp, *_ in table if 2 * tp / positives >= 1
            ),
        }
    )


def expected_values(frame, weight, metrics):
    frame = frame.fill_nan(None)
    values = [by_brute_force(rows) for rows in rows_by_group(frame, weight)]
    last = [brute.ranking_metrics(r) for r in rows_by_group(ranks_with_holes_last(frame), weight)]
    expected = {name: [v[name] for v in last] for name in TIED_LAST}
    return expected | {n: [v[n] for v in values] for n in metrics if all(n in v for v in values)}


@paths
@given(frame=st.one_of(*map(frames, SCORES)), weight=st.sampled_from([None, "w"]))
def test_ranking_metrics(frame, weight, chunks):
    metrics = RANKING if weight else RANKING | registered("ranking", weighable=False)
    with chunks():
        found = call(
            frame,
            "polars",
            "metrics",
            "y",
            "p",
            by="g",
            weight=weight,
            metrics=metrics,
            **UNRETRIEVED,
        )
    assert_same(found, expected_values(frame, weight, metrics))


@paths
@given(frame=st.one_of(*map(frames, SCORES)), weight=st.sampled_from([None, "w"]))
def test_curves_stop_at_the_last_retrieved_score(frame, weight, chunks):
    options = {"by": "g", "weight": weight, **UNRETRIEVED}
    with chunks():
        sweep, pr, roc = (
            getattr(frame.eval, m)("y", "p", **options) for m in ("sweep", "pr", "roc")
        )
        thin = frame.eval.pr("y", "p", max_points=3, **options)
    expected = [p for rows in rows_by_group(frame.fill_nan(None), weight) for p in points(rows)]
    assert sweep.select("threshold", "tp", "fp", "fn", "tn").rows() == expected
    assert pr["threshold"].equals(sweep["threshold"])
    for (key,), part in pr.group_by("g"):
        kept = thin.filter(g=key).rows()
        assert (kept[0], kept[-1], len(kept) <= 3) == (part.row(0), part.row(-1), True)
    tied_last = ranks_with_holes_last(frame).eval.roc("y", "p", **options)
    assert_same(roc.to_dict(), tied_last.drop("threshold").to_dict())


def awkward():
    """Ties, null and NaN, a real -inf, a group with nothing retrieved and one with all of it."""
    row, g = pl.int_range(pl.len()), pl.col("g")
    frame = predictions(150).with_columns(g=row % 6, w=pl.col("w") + 1)
    scores = pl.when(g == 0).then(None).when((g > 1) & (row % 5 == 0)).then(math.nan)
    scores = scores.when((g > 1) & (row % 7 == 0)).then(None)
    return frame.with_columns(
        p=scores.when(row % 11 == 0).then(-math.inf).otherwise(pl.col("p").round(1)),
        q=scores.otherwise("q"),
    )


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("way", [*KINDS, "expressions", "duckdb", "postgres-sql"])
def test_ranking_metrics_on_every_engine(measure, way, weight):
    metrics = RANKING if weight else RANKING | {"reciprocal_rank": "mrr"}
    found = measure(awkward(), "y", "p", by="g", weight=weight, metrics=metrics, **UNRETRIEVED)
    assert_same(found, expected_values(awkward(), weight, metrics))


@pytest.mark.parametrize("way", [*KINDS, "expressions", "duckdb", "postgres-sql"])
def test_no_threshold_flags_them(measure, way):
    data = pl.DataFrame({"y": [1, 1, 1, 0, 0], "p": [0.9, None, math.nan, None, 0.2]})
    cells = {name: name for name in ("tp", "fp", "fn", "tn")}
    found = measure(data, "y", "p", metrics=cells, threshold=-math.inf, **UNRETRIEVED)
    assert_same(found, {"tp": [1], "fp": [1], "fn": [2], "tn": [1]})
    assert measure(data, "y", "p", metrics=cells, **UNRETRIEVED)["fp"] == [0]


def test_they_are_counted(kind):
    data = pl.DataFrame({"y": [1, 1, 0], "p": [0.9, None, None], "w": [1, 2, 4]})
    found = call(data, kind, "metrics", "y", "p", weight=fe.counts("w"), **UNRETRIEVED)
    assert list(found.items())[:3] == [("n", [7]), ("n_pos", [3]), ("n_unretrieved", [6])]
    assert "log_loss" not in found


def test_distances_and_logits(kind):
    data = awkward().with_columns(distance=-pl.col("p"), logit="p")
    models = ["p", fe.lower_is_positive("distance"), fe.logits("logit")]
    found = call(data, kind, "metrics", "y", models, metrics=["ap", "auc", "mrr"], **UNRETRIEVED)
    assert all(len(set(values)) == 1 for name, values in found.items() if name != "model")


def test_many_rows_with_few_scores():
    data = shuffled(pl.concat([awkward()] * 40))
    options = {"metrics": ["ap", "auc", "ks"], **UNRETRIEVED}
    with tiny_chunks(64):
        found = data.eval.metrics("y", "p", **options)
    assert_same(found.to_dict(), awkward().eval.metrics("y", "p", **options)[:, 3:].to_dict())


def test_thresholds_are_retrieved_scores():
    data = pl.DataFrame({"g": list("aaabb"), "y": [1, 0, 1, 1, 0], "p": [2, 1, None, None, None]})
    best = data.eval.choose_threshold("y", "p", by="g", maximize="recall", **UNRETRIEVED)
    assert best.select("threshold", "tp", "fn").rows() == [(2, 1, 1), (math.inf, 0, 1)]
    floor = {"minimize": "fpr", "at_least": {"recall": 0.9}}
    assert not data.eval.choose_threshold("y", "p", **floor, **UNRETRIEVED)["feasible"].item()


def test_with_nothing_retrieved_the_least_cost_is_that_of_flagging_nothing():
    data = pl.DataFrame({"y": [1, 0], "p": [math.nan] * 2})
    found = data.eval.metrics("y", "p", metrics={"cost": fe.metrics.min_dcf(0.1)}, **UNRETRIEVED)
    assert found["cost"].item() == 1


def test_a_custom_metric_sees_no_threshold_that_flags_them():
    data = pl.DataFrame({"y": [1, 1], "p": [0.9, None]})
    most = fe.metrics.from_sweep("most", lambda s: s.tp.max())
    assert data.eval.metrics("y", "p", metrics=most, **UNRETRIEVED)["most"].item() == 1


@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"cluster": "g"}, {"prevalence": 0.1}])
def test_intervals_of_the_roc_are_those_of_a_last_place(options):
    options = {"metrics": ["auc", "eer", "recall"], "threshold": 0.3, "ci": 0.9, **options}
    if "cluster" in options:
        options["metrics"].remove("eer")  # its resamples follow the order of the scores
    found = awkward().eval.metrics("y", "q", **options, **UNRETRIEVED)
    expected = awkward().fill_nan(None).fill_null(-1).eval.metrics("y", "q", **options)
    assert_same(found.to_dict(), expected.to_dict())


def test_the_slopes_of_ap_are_those_of_a_nudged_weight():
    data = predictions(60).with_columns(p=pl.when(pl.col("q") > 0.3).then("p"), w=1.0)
    nudged = pl.concat(
        data.with_columns(row=row, w=1 + 1e-6 * (pl.int_range(pl.len()) == row))
        for row in range(-1, 60)
    )
    ap = nudged.eval.metrics("y", "p", metrics="ap", by="row", weight="w", **UNRETRIEVED)["ap"]
    slopes = (ap[1:] - ap[0]) / 1e-6

    def squares(s):
        up, down = fe.metrics.ap.gradient(s)
        return (s.pos * up * up + s.neg * down * down).sum()

    metric = fe.metrics.from_sweep("squares", squares)
    found = data.eval.metrics("y", "p", metrics=metric, **UNRETRIEVED)["squares"].item()
    assert found == pytest.approx((slopes**2).sum(), rel=1e-4)


def with_holes(data, *names):
    return data.with_columns(pl.when(pl.col(name) > 0.25).then(name) for name in names)


ON_ENGINES = {
    "roc": (awkward, "roc", "y", "p", {"weight": "w", "ci": 0.9}),
    "thinned roc": (awkward, "roc", "y", "q", {"max_points": 4}),
    "pr": (awkward, "pr", "y", ["p", "q"], {"max_points": 5}),
    "sweep": (awkward, "sweep", "y", "p", {"thresholds": [0.5, -math.inf]}),
    "threshold": (awkward, "choose_threshold", "y", "p", {"maximize": "f1"}),
    "confusion": (awkward, "confusion", "y", "q", {}),
    "intervals": (awkward, "metrics", "y", "p", {"metrics": ["ap", "auc"], "ci": 0.9}),
    "compare": (awkward, "compare", "y", ["p", "q"], {"metrics": "auc"}),
    "long": (lambda: with_holes(long(), "p"), "metrics", "y", "p", {"class_col": "kind"}),
    "one label": (
        lambda: with_holes(several(), *CLASSES.values()),
        "mean_average_precision",
        "animal",
        CLASSES,
        {},
    ),
    "multilabel": (
        lambda: with_holes(several(), *CLASSES.values()),
        "metrics",
        MULTILABEL,
        CLASSES,
        {"average": "micro"},
    ),
}


@pytest.mark.parametrize("name", ON_ENGINES)
def test_duckdb_agrees(duckdb, name):
    data, method, label, score, options = ON_ENGINES[name]
    options = {"by": fe.rollup("g"), "tolerance": 1e-5, **options, **UNRETRIEVED}
    check(duckdb, data(), method, label, score, **options)


def test_spark_ranks_them_last_from_both_ends(spark):
    check(spark, awkward(), "pr", "y", "p", by="g", weight="w", **UNRETRIEVED)


def test_a_class_of_one_label_is_its_own_binary_problem():
    data = with_holes(several(), *CLASSES.values())
    found = data.eval.average_precision("animal", CLASSES, average=None, **UNRETRIEVED)
    alone = [data.eval.average_precision(f"is_{c}", p, **UNRETRIEVED) for c, p in CLASSES.items()]
    assert_same(found.to_dict(), pl.concat(alone).to_dict())


def test_what_needs_every_score_is_refused():
    data, classes = awkward().eval, several().eval
    for refused in (
        lambda: data.log_loss("y", "q", **UNRETRIEVED),
        lambda: data.calibration("y", "q", **UNRETRIEVED),
        lambda: data.fit_calibration("y", "q", **UNRETRIEVED),
        lambda: data.drift("q", across="g", reference=1, **UNRETRIEVED),
        lambda: pl.col("q").eval.brier("y", **UNRETRIEVED),
        lambda: classes.accuracy("animal", CLASSES, **UNRETRIEVED),
        lambda: classes.roc_auc("animal", fe.logits(CLASSES), **UNRETRIEVED),
        lambda: classes.confusion("animal", CLASSES, **UNRETRIEVED),
    ):
        with pytest.raises(fe.EvalError, match="needs a score in every row"):
            refused()
    with pytest.raises(fe.EvalError, match="is for scores"):
        data.f1("y", prediction="y", **UNRETRIEVED)


@pytest.mark.parametrize("way", [*KINDS, "expressions", "duckdb"])
def test_a_missing_label_is_refused(measure, way):
    data = pl.DataFrame({"y": [1, None, 0], "p": [0.9, 0.5, None]})
    with pytest.raises(Exception, match="only a score can be unretrieved"):
        measure(data, "y", "p", metrics={"ap": "ap"}, **UNRETRIEVED)


def test_values_equal_trec_evals():
    rng = np.random.default_rng(0)

    def some(low, value):
        return {f"d{d}": value() for d in rng.choice(40, rng.integers(low, 25), replace=False)}

    judged = {f"q{q}": some(0, lambda: int(rng.random() < 0.5)) | {"d0": 1} for q in range(60)}
    run = {query: some(1, lambda: float(rng.normal())) for query in judged}
    theirs = {
        "map": "ap",
        "map_cut_10": fe.metrics.ap_at_k(10),
        "recall_10": fe.metrics.recall_at_k(10),
        "recip_rank": "mrr",
        "ndcg_cut_10": fe.metrics.ndcg_at_k(10),
    }
    expected = pytrec_eval.RelevanceEvaluator(judged, set(theirs)).evaluate(run)
    labels, scores = (
        pl.DataFrame(
            [(q, d, v) for q in table for d, v in table[q].items()], ["q", "d", name], orient="row"
        )
        for table, name in ((judged, "y"), (run, "p"))
    )
    data = labels.join(scores, ["q", "d"], "full", coalesce=True)
    data = data.with_columns(pl.col("y").fill_null(0))
    found = data.eval.metrics("y", "p", by="q", metrics=theirs, **UNRETRIEVED).to_dict()
    means = data.eval.metrics("y", "p", per="q", metrics=theirs, **UNRETRIEVED)
    for name in theirs:
        assert_same(found, {name: [expected[query][name] for query in found["q"]]})
        assert means[name].item() == pytest.approx(np.mean([v[name] for v in expected.values()]))


def detection_ap(hits, objects, points):
    """From one class's detections, best first, as the VOC and COCO kits describe it."""
    recall = np.cumsum(hits) / objects
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    if points is None:
        return sum(precision[k:].max() for k in np.flatnonzero(hits)) / objects
    grid = np.arange(points) / (points - 1)
    return np.mean([precision[recall >= level].max(initial=0) for level in grid])


@pytest.mark.parametrize("points", [None, 11, 101])
def test_detection_map_equals_voc_and_coco(points, kind):
    rng, rows, values = np.random.default_rng(2), [], []
    for name, (detections, missed) in enumerate([(60, 9), (25, 0), (0, 4), (40, 30)]):
        scores = np.sort(rng.random(detections))[::-1]
        hits = rng.random(detections) < scores
        rows += [(name, bool(hit), score) for hit, score in zip(hits, scores, strict=True)]
        rows += [(name, True, None)] * missed
        values.append(detection_ap(hits, hits.sum() + missed, points))
    data = shuffled(pl.DataFrame(rows, ["kind", "y", "p"], orient="row"))
    options = {"class_col": "kind", "interpolated": True, "points": points, **UNRETRIEVED}
    found = call(data, kind, "mean_average_precision", "y", "p", **options)
    assert_same(found, {"mean_interpolated_ap": [np.mean(values)], "n_unretrieved": [43]})


def test_precision_at_k_divides_by_k_for_a_short_list(ask):
    rows = {"q": [1, 1, 1, 2, 2, 3], "y": [1, 1, 0, 1, 1, 1], "p": [3.0, 2, 1, 5, None, None]}
    frame, metrics = pl.DataFrame(rows, strict=False), {"at_3": fe.metrics.precision_at_k(3)}
    found = ask(frame, "metrics", "y", "p", metrics=metrics, by="q", **UNRETRIEVED)
    assert_same(found, {"at_3": [2 / 3, 1 / 3, 0.0]})
    found = ask(frame, "metrics", "y", "p", metrics=metrics, per="q", **UNRETRIEVED)
    assert_same(found, {"at_3": [1 / 3]})
    found = ask(frame, "metrics", "y", "p", metrics=metrics, by="q", missing="drop")
    assert_same(found, {"at_3": [2 / 3, None, None]})
