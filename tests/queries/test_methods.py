"""The shape of results, and the arguments that the methods share."""

import gc
import math
import weakref

import polars as pl
import pytest
from frames import assert_same, call, predictions
from polars.io.plugins import register_io_source

import frame_eval as fe

FRAME = predictions()


def test_default_columns(kind):
    found = call(FRAME, kind, "metrics", "y", ["p", "q"], by="g", weight="w", missing="drop")
    assert list(found) == [
        *("g", "model", "n", "n_pos", "weight_sum", "n_dropped", "roc_auc", "average_precision"),
        *("accuracy", "precision", "recall", "specificity", "f1", "log_loss", "brier", "ece"),
    ]


def test_metric_columns_are_named_as_asked():
    metrics = [
        "auc",
        "tp",
        fe.metrics.fbeta(2),
        fe.metrics.cost(fn=5, fp=1),
        fe.metrics.ece(bins=5),
    ]
    schema = FRAME.eval.metrics("y", "p", metrics=metrics).schema
    assert schema.names() == ["n", "n_pos", "auc", "tp", "fbeta_2", "cost_1_5", "ece_5"]
    assert schema["tp"] == pl.Int64
    assert (
        FRAME.eval.average_precision("y", "p", interpolated=True, points=11).columns[-1]
        == "interpolated_ap"
    )


@pytest.mark.parametrize("method", ["metrics", "f1", "ece", "roc", "calibration", "confusion"])
def test_each_model_gets_what_it_would_alone(method, kind):
    holed = FRAME.with_columns(q=pl.when(pl.col("w") > 0).then("q"))
    options = {"by": "g", "missing": "drop"}
    both = pl.DataFrame(call(holed, kind, method, "y", fe.models({"z": "q", "a": "p"}), **options))
    assert (
        both.select("g", "model").unique(maintain_order=True)["model"].to_list() == ["z", "a"] * 3
    )
    for name, score in {"z": "q", "a": "p"}.items():
        assert_same(
            both.filter(model=name).to_dict(), call(holed, kind, method, "y", score, **options)
        )


@pytest.mark.parametrize(
    "name", ["*", "^x$", "", "c0", "__eval_0", "sum_0_0", "value", "a.b [c]", "threshold"]
)
@pytest.mark.parametrize("metric", ["roc_auc", "f1"])
def test_any_column_name_works(name, metric, kind):
    expected = call(FRAME, kind, metric, "y", "p", by="g", weight="w")
    for old in "ypgw":
        frame = pl.DataFrame({name if s.name == old else s.name: s for s in FRAME})
        y, p, g, w = (name if column == old else column for column in "ypgw")
        found = call(frame, kind, metric, y, p, by=g, weight=w)
        assert_same(found, {g if key == "g" else key: v for key, v in expected.items()})


def test_confusion_keeps_the_users_labels(kind):
    data = {"y": ["spam", "ham", "spam", "spam"], "p": [0.9, 0.8, 0.7, 0.1]}
    assert call(
        data, kind, "confusion", "y", "p", pos_label="ham", threshold=0.75, normalize="predicted"
    ) == {
        "actual": ["ham", "ham", "spam", "spam"],
        "predicted": ["ham", "spam", "ham", "spam"],
        "count": [1, 0, 1, 2],
        "share": [0.5, 0, 0.5, 1],
    }


@pytest.mark.parametrize("also", [[], ["roc_auc"]], ids=["streamed", "sorted"])
def test_a_threshold_column(also, kind):
    frame = FRAME.with_columns(t=pl.col("h") * 0.25)
    metrics = ["f1", "net_benefit", *also]
    found = call(frame, kind, "metrics", "y", "p", by="h", threshold="t", metrics=metrics)
    for row, h in enumerate([1, 2]):
        alone = call(
            frame.filter(h=h), kind, "metrics", "y", "p", threshold=h * 0.25, metrics=metrics
        )
        assert_same({name: [values[row]] for name, values in found.items()}, alone)


def test_predicted_labels_equal_thresholded_scores(kind):
    frame = FRAME.with_columns(guess=pl.col("p") >= 0.5)
    found = call(frame, kind, "metrics", "y", prediction="guess", by="g")
    assert_same(call(frame, kind, "metrics", "y", "p", by="g"), found)
    assert list(found)[3:] == ["accuracy", "precision", "recall", "specificity", "f1"]


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
def test_calibration_counts_rows_of_zero_weight(strategy):
    table = FRAME.eval.calibration("y", "p", weight="w", strategy=strategy)
    assert (table["n"].sum(), table["weight_sum"].sum()) == (FRAME.height, FRAME["w"].sum())


def test_expressions_and_selectors_as_arguments():
    found = FRAME.lazy().eval.brier(
        pl.col("y") == 0, -pl.col("p", "q") + 1, by=pl.selectors.string()
    )
    assert_same(
        found.collect().to_dict(), {"brier": FRAME.eval.brier("y", ["p", "q"], by="g")["brier"]}
    )


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("metrics", {}),
        ("metrics", {"metrics": ["f1", "ece"], "by": fe.rollup("g")}),
        ("metrics", {"ci": 0.9, "resamples": 10}),
        *((name, {}) for name in ("roc", "confusion", "calibration", "compare")),
    ],
)
def test_lazy_reads_nothing_early_and_then_only_its_columns_once(method, options):
    reads = []

    def source(with_columns, predicate, n_rows, batch_size):
        reads.append(sorted(with_columns))
        yield FRAME.select(with_columns)

    lazy = register_io_source(source, schema=FRAME.schema)
    plan = getattr(lazy.eval, method)("y", ["p", "q"], **{"by": "g"} | options)
    schema = plan.collect_schema()
    assert reads == []
    assert plan.collect().schema == schema
    assert reads == [["g", "p", "q", "y"]]


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@pytest.mark.parametrize("metric", ["roc_auc", "f1"])
def test_later_steps_neither_change_nor_skip_the_work(metric, engine):
    plan = FRAME.lazy().eval.metrics("y", "p", by="g", metrics=metric)
    tail = plan.filter(pl.col("g") != "north").select(metric).head(1).collect(engine=engine)
    assert tail.item() == pytest.approx(plan.collect()[metric][1])
    broken = FRAME.with_columns(p=math.nan).lazy().eval.metrics("y", "p", metrics=metric)
    with pytest.raises(fe.EvalError, match="400 row"):
        broken.select("n").collect(engine=engine)


def test_using_eval_does_not_keep_a_frame_alive():
    frame = predictions()
    frame.eval.roc_auc("y", "p")
    gc.disable()
    try:
        reference = weakref.ref(frame)
        del frame
        assert reference() is None
    finally:
        gc.enable()


def test_custom_metrics_work_in_every_method(kind):
    dice = fe.metrics.from_counts("dice", lambda c: 2 * c.tp / (2 * c.tp + c.fp + c.fn))
    ap = fe.metrics.from_sweep(
        "my_ap", lambda s: (s.pos * s.tp / (s.tp + s.fp)).sum() / s.pos.sum()
    )
    for method, score, options in [
        ("metrics", "p", lambda a, b: {"metrics": {"a": a, "b": b}, "ci": 0.9, "resamples": 20}),
        ("compare", ["p", "q"], lambda a, b: {"metrics": {"a": a, "b": b}, "resamples": 20}),
        ("sweep", "p", lambda a, b: {"metrics": {"a": a}}),
        ("slices", "p", lambda a, b: {"metric": b, "over": "h", "resamples": 20}),
    ]:
        expected = call(FRAME, kind, method, "y", score, by="g", **options("f1", "ap"))
        assert_same(call(FRAME, kind, method, "y", score, by="g", **options(dice, ap)), expected)
    chosen = [
        call(FRAME, kind, "choose_threshold", "y", "p", maximize=m)["threshold"]
        for m in (dice, "f1")
    ]
    assert chosen[0] == chosen[1]


@pytest.mark.parametrize(
    ("make", "formula", "words"),
    [
        (fe.metrics.from_sweep, lambda s: s.tp / s.fp, "per threshold"),
        (fe.metrics.from_counts, lambda c: c.tp.sum(), "already one value"),
        (fe.metrics.from_counts, lambda c: max(c.tp, c.fp), "cannot branch"),
        (fe.metrics.from_counts, lambda c: c.true_positives, "true_positives"),
        (fe.metrics.from_counts, lambda c: c.tp + pl.col("w"), "own argument"),
    ],
)
def test_a_faulty_formula_is_refused_when_it_is_made(make, formula, words):
    with pytest.raises(fe.EvalError, match=words):
        make("mine", formula)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (lambda c: (c.tp - c.fp).sqrt(), [None, 0, None, 0]),
        (lambda c: (c.tp - c.fp) ** 0.5, [None, 0, None, 0]),
        (lambda c: (1000 * c.tp).exp(), [1, math.inf, math.inf, math.inf]),
    ],
    ids=["sqrt", "power", "overflow"],
)
def test_a_sweep_is_silent_where_a_formula_is_undefined_or_infinite(formula, expected, kind):
    frame = {"y": [0, 1, 0, 1], "p": [0.9, 0.8, 0.3, 0.1]}
    metrics = [fe.metrics.from_counts("custom", formula)]
    assert call(frame, kind, "sweep", "y", "p", metrics=metrics)["custom"] == expected


def test_one_class_cannot_be_restated_at_a_prevalence(kind):
    frame = FRAME.with_columns(y=pl.col("y") * (pl.col("h") - 1))
    metrics = {"ece": fe.metrics.ece(3, "quantile"), "mcb": "brier_mcb", "precision": "precision"}
    found = call(frame, kind, "metrics", "y", "p", by="h", prevalence=0.1, metrics=metrics)
    assert [[value is None for value in found[name]] for name in metrics] == [[True, False]] * 3
