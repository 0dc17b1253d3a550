"""Metrics as Polars expressions, against scikit-learn and the frame methods, which use NumPy."""

import math
from decimal import Decimal
from unittest import mock

import numpy as np
import polars as pl
import pytest
from bad_data import BAD_DATA, frame
from frames import assert_same, binary_metrics, predictions
from sklearn import metrics as sk

import frame_eval as fe
from frame_eval.hosts import expression
from frame_eval.metrics import registry

P = fe.evaluate(pl.col("p"))
METRICS = [
    *(metric for name, metric in binary_metrics().items()),
    fe.metrics.ece(4, "quantile"),
    fe.metrics.mce(4, "quantile"),
    fe.metrics.mce([0, 0.3, 0.7, 1]),
    fe.metrics.interpolated_ap(11),
    fe.metrics.from_counts("profit", lambda c: 10 * c.tp - 3 * c.fp),
    fe.metrics.from_sweep("best_profit", lambda s: (10 * s.tp - 3 * s.fp).max().clip(0)),
    fe.metrics.from_sweep("mass", lambda s: (s.threshold * s.pos).sum()),
    fe.metrics.from_sweep("missed", lambda s: (s.pos * (s.fn - s.tn + s.fp * s.neg)).sum()),
]
# One for each way to a value: cells, a mean, bins, the positives' scores, and every score.
SAMPLE = [registry.resolve(name)[1] for name in ("f1", "tp", "log_loss", "ece", "roc_auc", "ks")]


@pytest.fixture(params=["in-memory", "streaming"])
def engine(request):
    return request.param


def expressions(metrics, **options):
    return [P.metric(m, "y", **options).alias(m.name) for m in metrics]


def assert_as_frame(found, frame, metrics, by=None, **options):
    expected = frame.eval.metrics("y", "p", by=by, metrics=metrics, **options)
    expected = expected.select(m.name for m in metrics)
    assert found.select(expected.columns).schema == expected.schema
    assert_same(found.to_dict(as_series=False), expected.to_dict(as_series=False))


def check_groups(frame, metrics, engine="auto", **options):
    plan = frame.lazy().group_by("g").agg(expressions(metrics, **options)).sort("g")
    found = plan.collect(engine=engine)
    assert found.schema == plan.collect_schema()
    assert_as_frame(found, frame, metrics, "g", **options)


def awkward():
    """Ties on bin edges, and groups of one class, one score, one row and no weight."""
    odd = pl.DataFrame(
        {
            "y": [1, 1, 0, 0, 0, 1, 1, 0, 1],
            "p": [0.2, 0.7, 0.0, 1.0, 0.5, 0.5, 0.3, 0.1, 0.9],
            "g": list("aabbccdee"),
            "w": [1, 2, 1, 1, 3, 1, 1, 0, 0],
        }
    )
    return pl.concat([predictions(150).with_columns(pl.col("p").round(1))[odd.columns], odd])


@pytest.mark.parametrize("weight", [None, "w"])
def test_every_metric_equals_the_frame_method(engine, weight):
    check_groups(awkward(), METRICS, engine, weight=weight)


@pytest.mark.parametrize("weight", [None, "w"])
def test_values_equal_scikit_learn(weight):
    df = predictions()
    y, p, options = df["y"], df["p"], {"sample_weight": weight and df[weight].to_numpy()}
    expected = {
        "p_auc": [sk.roc_auc_score(y, p, **options)],
        "p_average_precision": [sk.average_precision_score(y, p, **options)],
        "p_log_loss": [sk.log_loss(y, p, **options)],
        "p_fbeta_2": [sk.fbeta_score(y, p >= 0.3, beta=2, **options)],
    }
    found = df.select(
        P.auc("y", weight=weight),
        P.average_precision("y", weight=weight),
        P.log_loss("y", weight=weight),
        P.fbeta("y", beta=2, threshold=0.3, weight=weight),
    )
    assert_same(found.to_dict(as_series=False), expected)


@pytest.mark.parametrize("rows", [0, 1, 40])
def test_select_gives_one_row(engine, rows):
    df = awkward().head(rows)
    assert_as_frame(df.lazy().select(expressions(METRICS)).collect(engine=engine), df, METRICS)


def test_no_groups_give_no_rows(engine):
    check_groups(awkward().clear(), SAMPLE, engine)


@pytest.mark.parametrize("weight", [None, "w"])
def test_signs_and_infinities(weight):
    scores = np.random.default_rng(0).choice([-math.inf, -2, -0.0, 0.0, 5e-324, 3, math.inf], 90)
    df = predictions(90).with_columns(p=scores)
    check_groups(df, [m for m in METRICS if m.family != "probability"], threshold=0, weight=weight)


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float16])
def test_thresholds_and_edges_are_rounded_as_the_scores_are(dtype):
    df = awkward().with_columns(pl.col("p").cast(dtype), t=0.7)
    metrics = [*SAMPLE, fe.metrics.mce([0, 0.3, 0.7, 1]), registry.resolve("net_benefit")[1]]
    check_groups(df, metrics, threshold=0.7)
    check_groups(df, metrics, threshold="t")


@pytest.mark.parametrize("dtype", [pl.Int8, pl.UInt64, pl.Boolean, pl.Decimal(10, 2)])
def test_scores_that_are_not_floats(dtype):
    df = predictions(60).with_columns((pl.col("p") * 5).floor().cast(dtype))
    check_groups(df, [m for m in SAMPLE if m.family != "probability"], threshold=0.5)


@pytest.mark.parametrize(
    ("labels", "pos_label"),
    [
        (pl.Series([False, True]), None),
        (pl.Series([True, False]), False),
        (pl.Series([-1.0, 1.0]), None),
        (pl.Series([Decimal(0), Decimal(1)]), None),
        (pl.Series([1, 2]), 2),
        (pl.Series(["no", "yes"]), "yes"),
        (pl.Series(["no", "yes"], dtype=pl.Categorical), "yes"),
        (pl.Series(["no", "yes"], dtype=pl.Enum(["yes", "no"])), "yes"),
    ],
)
def test_label_dtypes(labels, pos_label):
    df = predictions(60)
    found = df.with_columns(y=labels.gather(df["y"])).select(P.roc_auc("y", pos_label=pos_label))
    assert found.item() == pytest.approx(sk.roc_auc_score(df["y"], df["p"]))


def test_over(engine):
    df = awkward()
    plan = df.lazy().select("g", *(e.over("g") for e in expressions(SAMPLE)))
    found = plan.collect(engine=engine)
    assert found["g"].equals(df["g"])
    assert_as_frame(found.unique("g").sort("g"), df, SAMPLE, "g")


@pytest.mark.parametrize(
    "windows",
    [
        lambda lf: lf.rolling("i", period="7i"),
        lambda lf: lf.rolling("i", period="7i", closed="left", group_by="h"),
        lambda lf: lf.group_by_dynamic("i", every="4i", period="9i"),
    ],
)
def test_windows_that_overlap_or_are_empty(engine, windows):
    df = predictions(16).with_columns(i=pl.int_range(16))
    found = windows(df.lazy()).agg(*expressions(SAMPLE), rows=pl.col("i")).collect(engine=engine)
    for place, rows in enumerate(found["rows"]):
        assert_as_frame(found[place], df[rows], SAMPLE)


def test_rolling_expression():
    df = predictions(16).with_columns(i=pl.int_range(16))
    found = df.select(P.brier("y").rolling("i", period="4i")).to_series()
    expected = ((df["p"] - df["y"]) ** 2).rolling_mean(4, min_samples=1)
    assert found.to_list() == pytest.approx(expected.to_list())


def test_having(engine):
    df = pl.LazyFrame({"g": list("aabb"), "y": [0, 1, 0, 1], "p": [0.1, 0.9, 0.9, 0.1]})
    kept = df.group_by("g").having(P.roc_auc("y") < 0.5).agg(pl.len())
    assert kept.collect(engine=engine).rows() == [("b", 2)]


def test_filtered_columns(engine):
    df, chosen = awkward(), pl.col("w") > 1
    p, y = pl.col("p").filter(chosen), pl.col("y").filter(chosen)
    plan = df.lazy().group_by("g").agg(p.eval.metric(m, y).alias(m.name) for m in SAMPLE)
    found = plan.collect(engine=engine)
    for place, key in enumerate(found["g"]):
        assert_as_frame(found[place], df.filter(chosen, g=key), SAMPLE)


def test_several_scores_expand_and_keep_their_own_precision(engine):
    df = pl.LazyFrame({"g": 1, "y": [1, 0], "a": [0.7, 0.1], "b": [0.1, 0.7]})
    plan = (
        df.cast({"b": pl.Float32})
        .group_by("g")
        .agg(
            pl.col("a", "b").eval.roc_auc("y"),
            pl.selectors.float().eval.fp("y", threshold=0.7),
            (1 - pl.col("a")).alias("flipped").eval.ap("y"),
        )
    )
    expected = {"g": 1, "a_roc_auc": 1, "b_roc_auc": 0, "a_fp": 0, "b_fp": 1, "flipped_ap": 0.5}
    assert plan.collect(engine=engine).to_dicts() == [expected]


def test_a_weight_or_threshold_may_be_one_value_a_group(engine):
    df = awkward()
    options = {"weight": pl.lit(2), "threshold": pl.col("p").median()}
    found = df.lazy().group_by("g").agg(expressions(SAMPLE, **options)).collect(engine=engine)
    df = df.with_columns(w=2, t=pl.col("p").median().over("g"))
    assert_as_frame(found.sort("g"), df, SAMPLE, "g", weight="w", threshold="t")


def test_missing_rows_can_be_dropped(engine):
    lost = pl.when(pl.col("g") != "a", pl.col("w") != 2)
    check_groups(awkward().with_columns(p=lost.then("p")), SAMPLE, engine, missing="drop")


def test_python_is_not_called_for_each_group(engine):
    df = predictions(2000).with_columns(g=pl.int_range(2000) // 4, i=pl.int_range(2000)).lazy()
    for plan in (
        df.group_by("g").agg(P.roc_auc("y")),
        df.select(P.f1("y").over("g")),
        df.rolling("i", period="5i").agg(P.log_loss("y")),
    ):
        with mock.patch.object(expression, "execute", wraps=expression.execute) as execute:
            plan.collect(engine=engine)
        assert 0 < execute.call_count < 200


def test_a_new_metric_appears_and_may_read_several_tables():
    with mock.patch.dict(registry.REGISTRY):

        @registry.metric("probability")
        def blend(p):
            return fe.metrics.roc_auc.of(p) * fe.metrics.brier.of(p)

        assert "blend" in dir(P)
        df = predictions(60)
        expected = sk.roc_auc_score(df["y"], df["p"]) * sk.brier_score_loss(df["y"], df["p"])
        assert df.select(P.blend("y"))["p_blend"].item() == pytest.approx(expected)
        check_groups(awkward(), [blend()])


def test_the_label_rules_hold_within_each_group(engine):
    df = pl.LazyFrame({"g": list("aabb"), "y": [0, 1, -1, 1], "p": [0.1, 0.9, 0.2, 0.8]})
    found = df.group_by("g").agg(P.roc_auc("y")).collect(engine=engine)
    assert found["p_roc_auc"].to_list() == [1, 1]
    with pytest.raises(fe.EvalError, match="holds labels such as"):
        df.select(P.roc_auc("y")).collect(engine=engine)


def assert_raises_everywhere(engine, df, expr, words):
    df = df.lazy().with_columns(g=1)
    for plan in (df.select(expr), df.group_by("g").agg(expr), df.select(expr.over("g"))):
        with pytest.raises(fe.EvalError) as raised:
            plan.collect(engine=engine)
        assert [word for word in words if word not in str(raised.value)] == []


@pytest.mark.parametrize("fault", BAD_DATA)
def test_bad_data_raises_in_every_context(engine, fault):
    bad = BAD_DATA[fault]
    expr = P.metric(bad.metric or "roc_auc", "y", **bad.options)
    assert_raises_everywhere(engine, frame(**bad.columns), expr, bad.words)


@pytest.mark.parametrize(
    ("columns", "expr", "message"),
    [
        ({}, P.f1("y", pos_label="1"), "not a possible label"),
        ({"p": [[0.5, 0.5]] * 4}, P.roc_auc("y"), "one value a row"),
        ({}, pl.col("p").filter(pl.col("p") > 0.1).eval.roc_auc("y"), "same .filter"),
    ],
)
def test_columns_that_do_not_fit_together(engine, columns, expr, message):
    assert_raises_everywhere(engine, frame(**columns), expr, [message])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: P.roc_auc_ovo("y"), "several classes"),
        (lambda: P.fbeta("y"), "beta"),
        (lambda: P.f1("y", treshold=0.2), "Did you mean 'threshold'"),
        (lambda: P.f1("y", threshold=math.nan), "threshold must be a number"),
        (lambda: P.f1([0, 1]), "label is a column's name"),
        (lambda: P.metric("rocauc", "y"), "Did you mean 'roc_auc'"),
    ],
)
def test_bad_arguments_raise_at_the_call(call, message):
    with pytest.raises(fe.EvalError, match=message):
        call()


def test_a_mistyped_method_gets_the_nearest_name():
    with pytest.raises(AttributeError, match="Did you mean 'roc_auc'"):
        P.rocauc("y")
