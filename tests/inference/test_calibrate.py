"""`fit_calibration` and `calibrate`, against scikit-learn and SciPy, a group at a time."""

import datetime
import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from frames import (
    ROOT,
    as_kind,
    assert_same,
    call,
    columns_of,
    predictions,
    shared_file,
    tiny_chunks,
)
from generated import shuffled
from peers import logistic_regression
from scipy.optimize import brentq, minimize_scalar
from scipy.special import expit, log_softmax, logit, softmax
from sklearn.isotonic import IsotonicRegression

import frame_eval as fe

METHODS = ["platt", "intercept", "temperature", "isotonic"]
TRAIN, NEW = predictions(600), predictions(90, seed=1)
CLASSES = ["cat", "dog", "fox"]
methods = pytest.mark.parametrize("method", METHODS)


def by_peer(method, rows, weight):
    """The fit's two columns, and a function that applies it."""
    w = np.ones(len(rows)) if weight is None else rows[weight].to_numpy()
    y, q = rows["y"].to_numpy(), rows["q"].to_numpy()
    if method == "isotonic":
        model = IsotonicRegression(out_of_bounds="clip").fit(q, y, w)
        return {"score": model.X_thresholds_, "probability": model.y_thresholds_}, model.predict
    if method == "intercept":
        a, b = brentq(lambda a: w @ (y - expit(a + logit(q))), -9, 9), 1.0
    else:
        model = logistic_regression(rows, "q", weight, fit_intercept=method == "platt")
        a, b = np.ravel(model.intercept_)[0], model.coef_.item()
    return {"intercept": [a], "slope": [b]}, lambda q: expit(a + b * logit(q))


def calibrated(frame, table, score="q", kind="polars", **options):
    return call(frame, kind, "calibrate", score, table, **options)


@methods
@pytest.mark.parametrize("weight", [None, "w"])
def test_against_scikit_learn(kind, method, weight):
    table = as_kind(TRAIN, kind).eval.fit_calibration(
        "y", "q", method=method, by="g", weight=weight
    )
    found, applied = (
        pl.DataFrame(t) for t in (columns_of(table), calibrated(NEW, table, kind=kind))
    )
    assert applied.drop("q_calibrated").equals(NEW)
    for (g,), rows in TRAIN.group_by("g"):
        fit, apply = by_peer(method, rows, weight)
        assert found.columns == ["g", "method", "n", *fit]
        assert set(found.filter(g=g).select("method", "n").rows()) == {(method, len(rows))}
        assert_same(columns_of(found.filter(g=g)), fit, 1e-7)
        new = applied.filter(g=g)
        assert new["q_calibrated"].to_numpy() == pytest.approx(apply(new["q"].to_numpy()), abs=1e-7)


@methods
def test_order_pieces_counts_and_prevalence(method):
    def fit(frame, **options):
        return columns_of(frame.eval.fit_calibration("y", "q", method=method, by="h", **options))

    rounded = TRAIN.with_columns(pl.col("q").round(1))
    assert {0, 1} <= set(rounded["q"])
    expected = fit(rounded[np.repeat(np.arange(600), rounded["w"])])
    with tiny_chunks(64):
        assert_same(fit(shuffled(rounded), weight=fe.counts("w")), expected)
    share = pl.when(y=1).then(0.1).otherwise(0.9) / pl.len().over("h", "y")
    assert_same(fit(rounded, prevalence=0.1), fit(rounded, weight=share))


def test_counts_are_not_written_out():
    data = pl.DataFrame({"y": [0, 1] * 2, "p": [0.2, 0.2, 0.6, 0.6], "c": [9e9, 1e9, 5e9, 5e9]})
    table = data.eval.fit_calibration("y", "p", weight=fe.counts("c"))
    assert_same(calibrated(data, table, "p"), {"p_calibrated": [0.1, 0.1, 0.5, 0.5]})


@methods
def test_scores_of_0_and_1(method):
    data = TRAIN.with_columns(pl.col("q").round(1))
    table = data.eval.fit_calibration("y", "q", method=method)
    losses = data.eval.calibrate("q", table).eval.log_loss("y", ["q", "q_calibrated"])["log_loss"]
    assert losses[1] < losses[0]


def segments():
    """A small one, one whose classes separate and one with one class, beside the usual."""
    odd = [TRAIN.head(12).with_columns(g=pl.lit("small"))]
    odd.append(TRAIN.with_columns(g=pl.lit("separate"), y=(pl.col("q") > 0.4).cast(pl.Int64)))
    odd.append(TRAIN.filter(y=0).with_columns(g=pl.lit("one class")))
    return pl.concat([TRAIN, *odd])


@methods
def test_a_group_with_no_fit_takes_its_nearest_subtotal(kind, method):
    data = segments()
    table = data.eval.fit_calibration("y", "q", method=method, by=fe.rollup("h", "g"))
    unfitted = table.filter(pl.nth(-1).is_null())
    assert unfitted["g"].to_list() == ["one class", "separate", "small"] * 2
    new = pl.DataFrame(
        {"h": [1, 1, 2, 2, 3], "g": ["west", "small", "new", None, "west"], "q": 0.3}
    )
    sources = [data.filter(h=1, g="west"), data.filter(h=1), *[data.filter(h=2)] * 2, data]
    expected = [by_peer(method, rows, None)[1](np.array([0.3]))[0] for rows in sources]
    assert_same(calibrated(new, shuffled(table), kind=kind), {"q_calibrated": expected}, 1e-7)


def test_a_group_with_no_fit_and_no_subtotal_is_named(kind):
    table = segments().eval.fit_calibration("y", "q", by="g")
    for name in ("small", "new"):
        with pytest.raises(fe.EvalError, match=f"no fit for g='{name}'.*rollup"):
            calibrated({"g": ["west", name], "q": [0.5, 0.5]}, table, kind=kind)
    found = calibrated({"g": ["small", "west"], "q": [None, math.nan]}, table, kind=kind)
    assert found["q_calibrated"] == [None, None]


def test_min_class_count_counts_rows_that_have_weight():
    rows = TRAIN.filter(pl.col("w") > 0)["y"].sum()
    for count, has_fit in ((rows, 1), (rows + 1, 0)):
        table = TRAIN.eval.fit_calibration("y", "q", weight="w", min_class_count=count)
        assert table["slope"].count() == has_fit


@methods
def test_no_rows(kind, method):
    for by in (None, "g"):
        table = TRAIN.clear().eval.fit_calibration("y", "q", method=method, by=by)
        assert table["n"].to_list() == ([] if by else [0])
        assert calibrated(NEW.clear(), table, kind=kind)["q_calibrated"] == []


def test_several_models_and_names():
    table = TRAIN.eval.fit_calibration("y", ["p", "q"], by="g")
    both = calibrated(NEW, table, ["q", "p"])
    assert list(both)[-2:] == ["q_calibrated", "p_calibrated"]
    alone = TRAIN.eval.fit_calibration("y", "q", by="g")
    assert calibrated(NEW, table, name="q")["q"] == both["q_calibrated"]
    assert calibrated(NEW, alone, name="^x$")["^x$"] == both["q_calibrated"]
    by_model = TRAIN.rename({"g": "model"}).eval.fit_calibration("y", "q", by="model")
    assert calibrated(NEW.rename({"g": "model"}), by_model)["q_calibrated"] == both["q_calibrated"]


def test_pandas_keeps_its_index_and_its_frame():
    frame = as_kind(NEW, "pandas").set_index("g").astype({"h": "category"})
    before, table = frame.copy(), TRAIN.eval.fit_calibration("y", "q", by=["g", "h"])
    found = frame.eval.calibrate("q", table)
    pd.testing.assert_frame_equal(found.drop(columns="q_calibrated"), before)
    pd.testing.assert_frame_equal(frame, before)
    assert found["q_calibrated"].tolist() == calibrated(NEW, table)["q_calibrated"]


def test_pandas_columns_that_are_named_by_numbers():
    frame = as_kind(TRAIN.select("g", "y", "q"), "pandas").set_axis(range(3), axis=1)
    found = frame.eval.calibrate(2, frame.eval.fit_calibration(1, 2, by=0), name="self")
    assert found["self"].tolist() == calibrated(TRAIN, PLATT)["q_calibrated"]


def test_nothing_lazy_is_read_at_the_call():
    broken = TRAIN.lazy().with_columns(pl.col("q") + 2)
    found = broken.eval.calibrate("q", broken.eval.fit_calibration("y", "q", by="g"))
    assert found.collect_schema().names() == [*TRAIN.columns, "q_calibrated"]


@pytest.mark.parametrize("method", METHODS)
def test_logits_are_their_probabilities(method):
    train, new = (frame.with_columns(z=logit(frame["q"].to_numpy())) for frame in (TRAIN, NEW))
    scores = fe.models({"z": fe.logits("z"), "q": "q"})
    table = train.eval.fit_calibration("y", scores, method=method).drop("n", "method")
    assert_same(*(columns_of(rows.drop("model")) for rows in table.partition_by("model")))
    found = calibrated(new, train.eval.fit_calibration("y", scores, method=method), scores)
    assert found["z_calibrated"] == pytest.approx(found["q_calibrated"])


def test_logits_that_a_probability_cannot_hold():
    data = TRAIN.with_columns(z=50 * logit(TRAIN["q"].to_numpy()))
    slopes = [data.eval.fit_calibration("y", s)["slope"].item() for s in (fe.logits("z"), "q")]
    assert 50 * slopes[0] == pytest.approx(slopes[1])
    found = data.eval.metrics("y", fe.logits("z"), metrics="calibration_slope")
    assert found["calibration_slope"].item() == pytest.approx(slopes[0])


@pytest.mark.parametrize("shift", [45, -800])
def test_isotonic_does_not_merge_logits_whose_sigmoids_tie(shift):
    data = TRAIN.with_columns(z=logit(TRAIN["q"].to_numpy()) + shift)
    with pytest.raises(fe.EvalError, match=r"'z'.*without fe.logits"):
        data.eval.fit_calibration("y", fe.logits("z"), method="isotonic")
    table = data.eval.fit_calibration("y", "z", method="isotonic")
    expected = IsotonicRegression().fit_transform(data["z"].to_numpy(), data["y"].to_numpy())
    assert calibrated(data, table, "z")["z_calibrated"] == pytest.approx(expected)
    with pytest.raises(fe.EvalError, match=r"not fitted with fe.logits"):
        calibrated(data, table, fe.logits("z"))


def test_each_model_is_held_to_the_scale_of_its_own_knots():
    data = TRAIN.with_columns(z=logit(TRAIN["q"].to_numpy()))
    table = data.eval.fit_calibration("y", ["z", "q"], method="isotonic")
    found = calibrated(data, table, fe.models({"z": "z", "q": fe.logits("z")}))
    assert found["z_calibrated"] == pytest.approx(found["q_calibrated"])
    with pytest.raises(fe.EvalError, match="fitted on scores within"):
        calibrated(data, table, fe.models({"z": "z", "q": "z"}))


@pytest.mark.parametrize(("scale", "shift"), [(1e5, 0), (1, 5000)])
def test_margins_beyond_700(scale, shift):
    data = TRAIN.with_columns(z=scale * logit(TRAIN["q"].to_numpy()) + shift)
    (slope,) = by_peer("platt", TRAIN, None)[0]["slope"]
    found = data.eval.metrics("y", fe.logits("z"), metrics="calibration_slope")
    assert scale * found["calibration_slope"].item() == pytest.approx(slope)
    with pytest.raises(fe.EvalError, match=r"'z' go beyond ±700.*Divide"):
        data.eval.fit_calibration("y", fe.logits("z"))


@pytest.mark.parametrize("method", METHODS[:3])
@pytest.mark.parametrize("mask", [-1e4, -1e9, -3e38, -math.inf])
def test_masked_negatives_leave_a_fit_as_it_is(method, mask):
    data = TRAIN.select("y", z=logit(TRAIN["q"].to_numpy()))
    masked = pl.concat([data, data.filter(y=0).head(40).with_columns(z=mask)])
    table = masked.eval.fit_calibration("y", fe.logits("z"), method=method)
    assert_same(columns_of(table), by_peer(method, TRAIN, None)[0], 1e-7)
    assert calibrated(masked, table, fe.logits("z"))["z_calibrated"][-1] == pytest.approx(0)


def test_a_saved_line_is_flat_beyond_700_and_says_so(kind):
    table = pl.DataFrame({"method": ["platt"], "n": 9, "intercept": 0.0, "slope": 0.001})
    with pytest.warns(fe.EvalWarning, match="'z' go beyond"):
        found = calibrated({"z": [100.0, 9000.0]}, table, fe.logits("z"), kind)
    assert found["z_calibrated"] == pytest.approx(expit([0.1, 0.7]))


def test_isotonic_takes_any_score():
    train, new = (frame.with_columns(points=800 - 500 * pl.col("q")) for frame in (TRAIN, NEW))
    points = fe.lower_is_positive("points")
    table = train.eval.fit_calibration("y", points, method="isotonic")
    assert table["score"].is_sorted()
    expected = by_peer("isotonic", train, None)[1](new["q"].to_numpy())
    for score in (points, "points"):
        assert calibrated(new, table, score)["points_calibrated"] == pytest.approx(expected)
    ends = calibrated({"q": [-math.inf, math.inf]}, table)["q_calibrated"]
    assert ends == table["probability"].gather([0, -1]).to_list()
    with pytest.raises(fe.EvalError, match="needs probabilities"):
        train.eval.fit_calibration("y", points)


def animals(rows=300):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, rows)
    z = 3 * (rng.normal(size=(rows, 3)) + np.eye(3)[y])
    columns = {"y": np.array(CLASSES)[y], "g": np.arange(rows) % 2, "w": rng.integers(0, 4, rows)}
    frame = pl.DataFrame({**columns, "z": z, "p": softmax(z, axis=1)})
    return frame.with_columns(pl.col("p").arr.get(k).alias(c) for k, c in enumerate(CLASSES)), y


@pytest.mark.parametrize("score", [fe.logits("z"), "p"], ids=["logits", "probabilities"])
def test_temperature_of_a_softmax(kind, score):
    data, y = animals()
    options = {"method": "temperature", "classes": CLASSES, "by": "g", "weight": "w"}
    table = as_kind(data, kind).eval.fit_calibration("y", score, **options)
    z, w, slopes = data["z"].to_numpy(), data["w"].to_numpy(), []
    for g in (0, 1):
        loss = lambda b, g=g: -(w * log_softmax(b * z, axis=1)[np.arange(300), y])[g::2].sum()  # noqa: E731
        slopes.append(minimize_scalar(loss, (0.1, 1)).x)
    assert list(columns_of(table)) == ["g", "method", "n", "intercept", "slope"]
    assert_same(columns_of(table), {"n": [150, 150], "intercept": [0, 0], "slope": slopes}, 1e-6)
    found = as_kind(data, kind).eval.calibrate(score, table, classes=CLASSES, name="new")
    found = found["new"].tolist() if kind == "pandas" else columns_of(found)["new"]
    assert found == pytest.approx(softmax(np.tile(slopes, 150)[:, None] * z, axis=1), abs=1e-6)


def test_a_softmax_that_is_never_wrong_has_no_temperature():
    data = animals()[0].with_columns(y=pl.col("z").arr.arg_max())
    table = data.eval.fit_calibration("y", "p", method="temperature", classes=range(3))
    assert table.row(0) == ("temperature", 300, None, None)


def test_a_temperature_is_never_negative():
    data = animals()[0].with_columns(y=pl.col("z").arr.arg_min())
    data = pl.concat([data, data.head(30).with_columns(y=pl.col("z").arr.arg_max())])
    table = data.eval.fit_calibration("y", "p", method="temperature", classes=range(3))
    assert table.row(0) == ("temperature", 330, None, None)
    table = TRAIN.eval.fit_calibration("y", 1 - pl.col("q"), method="temperature")
    assert table.row(0) == ("temperature", 600, None, None)


def test_a_softmax_of_large_or_masked_logits():
    def slope(z, classes):
        options = {"method": "temperature", "classes": range(classes)}
        return pl.DataFrame({"y": y, "z": z}).eval.fit_calibration("y", fe.logits("z"), **options)

    data, y = animals()
    z = data["z"].to_numpy()
    for mask in (-1e9, -math.inf):
        masked = np.column_stack([z, np.full(len(z), mask)])
        assert slope(masked, 4)["slope"].item() == pytest.approx(slope(z, 3)["slope"].item())
    with pytest.raises(fe.EvalError, match="'z' go beyond"):
        slope(1000 * z, 3)


def test_a_frame_may_have_the_names_that_plans_use():
    frame = NEW.with_columns(**{"__eval_0": 7, "__eval_1": 8})
    found = frame.eval.calibrate("q", PLATT)
    assert found.drop("q_calibrated").equals(frame)
    assert found["q_calibrated"].to_list() == calibrated(NEW, PLATT)["q_calibrated"]


def test_classes_keep_their_layout():
    data, by_class = animals()[0], {c: c for c in CLASSES}
    table = data.eval.fit_calibration("y", by_class, method="temperature")
    data = data.with_columns(pl.when(pl.int_range(300) > 0).then(pl.exclude("y")).name.keep())
    expected = data.eval.calibrate(by_class, table).select("^.*_calibrated$")
    assert expected.columns == [f"{c}_calibrated" for c in CLASSES]
    for packed in (pl.struct(CLASSES), pl.col("p"), pl.col("p").arr.to_list()):
        frame = data.lazy().select(s=packed).eval.calibrate("s", table, classes=CLASSES)
        assert frame.collect_schema()["s_calibrated"] == frame.collect_schema()["s"]
        first, *found = columns_of(frame)["s_calibrated"]
        rows = [tuple(row.values() if isinstance(row, dict) else row) for row in found]
        assert (first, rows) == (None, expected.rows()[1:])


def test_ids_and_lists_of_named_scores():
    data, ids = animals()[0], {2: "fox", 0: "cat", 1: "dog"}
    table = data.eval.fit_calibration("y", "p", method="temperature", classes=CLASSES)
    expected = data.eval.calibrate("p", table, classes=CLASSES)["p_calibrated"].to_numpy()
    found = data.eval.calibrate("p", table, classes=ids)["p_calibrated"]
    assert found.to_numpy() == pytest.approx(expected)
    named = data.select(s=pl.concat_list(pl.struct(label=pl.lit(c), score=c) for c in ids.values()))
    found = named.eval.calibrate("s", table, classes=CLASSES)["s_calibrated"]
    assert found.dtype == named["s"].dtype
    assert {item["label"]: item["score"] for item in found[7]} == pytest.approx(
        dict(zip(CLASSES, expected[7], strict=True))
    )
    assert named.clear().eval.calibrate("s", table, classes=CLASSES).height == 0


@pytest.mark.parametrize("method", ["platt", "isotonic"])
def test_each_class_has_its_own_fit(method):
    wide = animals()[0].with_columns((pl.col("y") == c).alias(f"is_{c}") for c in CLASSES)
    long = wide.unpivot(CLASSES, index=["y", "g"]).with_columns(y=pl.col("y") == pl.col("variable"))
    labels, scores = {c: f"is_{c}" for c in CLASSES}, {c: c for c in CLASSES}
    table = wide.eval.fit_calibration(labels, scores, method=method, by="g")
    assert table.equals(
        long.eval.fit_calibration("y", "value", method=method, by="g", class_col="variable")
    )
    alone = wide.eval.fit_calibration("is_dog", "dog", method=method, by="g")
    expected = calibrated(wide, alone, "dog")["dog_calibrated"]
    assert calibrated(wide, table, scores)["dog_calibrated"] == pytest.approx(expected)
    found = calibrated(long, table, "value", class_col="variable")["value_calibrated"]
    assert found[300:600] == pytest.approx(expected)


KEYS = {
    "text": ["007", "010"],
    "words": ["a", None],
    "whole": [2**40, None],
    "flag": [True, False],
    "day": [datetime.date(2024, 1, 1), datetime.date(2024, 2, 1)],
}


@pytest.mark.parametrize("method", ["platt", "isotonic"])
@pytest.mark.parametrize("name", KEYS)
def test_the_table_survives_a_file(tmp_path, kind, name, method):
    data = TRAIN.with_columns(k=pl.Series(KEYS[name]).gather(TRAIN["h"] - 1))
    frame, path = as_kind(data, kind), tmp_path / "table"
    table = frame.eval.fit_calibration("y", "q", method=method, by=fe.rollup("k"))
    by_h = TRAIN.eval.fit_calibration("y", "q", method=method, by="h")
    expected = {"q_calibrated": calibrated(TRAIN, by_h)["q_calibrated"]}
    if kind == "pandas":
        table.to_csv(path)
    else:
        table.lazy().collect().write_parquet(path)
        assert_same(columns_of(frame.eval.calibrate("q", pl.scan_parquet(path))), expected)
        table.lazy().collect().write_csv(path)
    for read in (pl.read_csv, pd.read_csv):
        assert_same(columns_of(frame.eval.calibrate("q", read(path))), expected)


@pytest.mark.parametrize("read", [pl.read_csv, pd.read_csv])
def test_stored_samples_of_format_1(kind, read):
    new = {"region": ["north", "south", "east"], "p": [0.5, 0.5, 0.1]}
    table = read(ROOT / "tests/data/calibration_format_1.csv")
    expected = [expit(-0.5), expit(0.25), expit(0.25 + 0.5 * logit(0.1))]
    assert_same(calibrated(new, table, "p", kind), {"p_calibrated": expected})
    table = read(ROOT / "tests/data/calibration_isotonic_format_1.csv")
    assert_same(calibrated(new, table, "p", kind), {"p_calibrated": [0.3, 0.4, 0.05]})


PLATT = TRAIN.eval.fit_calibration("y", "q", by="g")
KNOTS = TRAIN.eval.fit_calibration("y", "q", by="g", method="isotonic")


@pytest.mark.parametrize(
    ("score", "table", "options", "phrase"),
    [
        ("q", "fits.csv", {}, "frame that fit_calibration"),
        ("q", PLATT.drop("method"), {}, "column of the calibration table 'method'"),
        ("q", PLATT.drop("slope"), {}, "column of the calibration table 'slope'"),
        ("q", PLATT.drop("g"), {}, "several fits"),
        ("q", KNOTS.drop("g"), {}, "several fits"),
        ("q", PLATT.rename({"g": "region"}), {}, "each 'region'"),
        ("q", PLATT.with_columns(method=pl.lit("beta")), {}, "'beta'"),
        ("q", PLATT.with_columns(slope=pl.lit("1,5")), {}, "'1,5'.*not numbers"),
        ("q", PLATT.with_columns(slope=math.inf), {}, "infinite"),
        ("q", KNOTS.with_columns(probability=30), {}, "outside"),
        ("q", pl.concat([PLATT, KNOTS], how="diagonal"), {}, "mixes isotonic"),
        ("q", PLATT.select(pl.lit(1).alias("grouping_id"), pl.exclude("g")), {}, "grouping_id"),
        ("q", PLATT.select(pl.lit("p").alias("model"), pl.all()), {}, "model in the .* 'q'"),
        ("w", PLATT, {}, "needs probabilities"),
        ("w", KNOTS, {}, "fitted on scores within"),
        ({0: "p", 1: "q"}, PLATT, {}, "temperature"),
        (["p", "q"], PLATT, {"name": "x"}, "one new column"),
    ],
)
def test_bad_tables(score, table, options, phrase):
    with pytest.raises(fe.EvalError, match=phrase):
        NEW.eval.calibrate(score, table, **options)


def test_bad_calls(duckdb):
    with pytest.raises(fe.EvalError, match="Did you mean 'platt'"):
        TRAIN.eval.fit_calibration("y", "q", method="plat")
    with pytest.raises(fe.EvalError, match='the method is "temperature"'):
        TRAIN.eval.fit_calibration("y", {0: "p", 1: "q"})
    with pytest.raises(fe.EvalError, match="frame itself"):
        NEW.group_by("g").eval.calibrate("q", PLATT)
    relation = fe.evaluate(duckdb.load(NEW))
    with pytest.raises(fe.EvalError, match="fit_calibration does not run on DuckDB"):
        relation.fit_calibration("y", "q")
    with pytest.raises(fe.EvalError, match="calibrate does not run on DuckDB"):
        relation.calibrate("q", PLATT)


def test_the_manual_is_right_about_real_forecasts():
    days = pl.read_csv(shared_file("data/solar_flares_c1.csv"), infer_schema_length=None)
    past, later = (days.filter(pl.col("VALID_DATE").str.starts_with(y)) for y in ("2016", "2017"))
    manual = (ROOT / "docs/reference/calibration.md").read_text(encoding="utf-8")
    for name in ("CLIM120", "DAFFS", "GDAFFS", "NICT", "NOAA", "SIDC"):
        fixed = later
        for method in METHODS:
            table = past.eval.fit_calibration("rlz.C1", name, method=method)
            fixed = fixed.eval.calibrate(name, table, name=method)
        losses = fixed.eval.log_loss("rlz.C1", [name, *METHODS])["log_loss"]
        assert f"| {name} | {' | '.join(f'{loss:.3f}' for loss in losses)} |" in manual
