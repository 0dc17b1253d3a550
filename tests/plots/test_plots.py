"""The plots draw the right numbers, stay small, and keep users' text as text."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from frames import as_kind, predictions
from scipy import stats
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import frame_eval as fe

alt = pytest.importorskip("altair", reason="needs the plot extra")
vl_convert = pytest.importorskip("vl_convert", reason="needs the plot extra")

PLOTS = ["roc", "pr", "det", "calibration", "confusion", "thresholds", "scores", "gains", "metrics"]
DF = predictions(200)
Y, P = DF["y"].to_numpy(), DF["p"].to_numpy()


def plot(frame, name, *args, **options):
    return getattr(fe.evaluate(frame).plot, name)(*args, **options)


def texts(chart):
    """What the drawn chart says, line by line."""
    spec = json.dumps(chart.to_dict(validate=False), allow_nan=False)
    svg = ElementTree.fromstring(vl_convert.vegalite_to_svg(spec))
    return [text.replace("\u200b", "") for text in svg.itertext()]


def layer_with(chart, column):
    frames = (layer.data for layer in chart.layer if isinstance(layer.data, pl.DataFrame))
    return next(frame for frame in frames if column in frame.columns)


def close(found, expected):
    np.testing.assert_allclose(np.asarray(found, float), expected, rtol=1e-5, atol=1e-6)


def three_classes():
    rng = np.random.default_rng(1)
    scores = rng.dirichlet([1, 1, 1], 150)
    return pl.DataFrame(
        {"y": [rng.choice(["cat", "dog", "fox"], p=p) for p in scores], "p": scores}
    )


def test_roc_has_the_curve_its_counts_the_auc_and_the_equal_error_point():
    chart = DF.eval.plot.roc("y", "p")
    fpr, tpr, thresholds = sk.roc_curve(Y, P, drop_intermediate=False)
    close(chart.data["fpr"], fpr)
    close(chart.data["tpr"], tpr)
    close(chart.data["threshold"], thresholds)
    close(chart.data["tp"], tpr * Y.sum())
    close(chart.data["tn"], (1 - fpr) * (1 - Y).sum())
    assert f"AUC {sk.roc_auc_score(Y, P):.3f}" in texts(chart)
    x, y = layer_with(chart, "eer").select("x", "y").row(0)
    close([x, x + y], [np.interp(1, fpr + tpr, fpr), 1])


def test_each_legend_entry_has_its_own_groups_auc():
    said = texts(DF.eval.plot.roc("y", ["p", "q"], by="g"))
    parts = DF.sort("g").partition_by("g")
    expected = [f"{m} (AUC {sk.roc_auc_score(d['y'], d[m]):.3f})" for d in parts for m in "pq"]
    assert [text for text in said if "AUC" in text] == expected


def test_pr_steps_enclose_the_average_precision_above_the_prevalence():
    chart = DF.eval.plot.pr("y", "p")
    area = (chart.data["recall"].diff() * chart.data["precision"]).sum()
    close(area, sk.average_precision_score(Y, P))
    close(layer_with(chart, "baseline")["baseline"], [Y.mean()])
    assert f"AP {area:.3f}" in texts(chart)


def test_pr_envelope_is_drawn_on_request():
    assert "interpolated_precision" not in DF.eval.plot.pr("y", "p").data.columns
    rows = DF.eval.plot.pr("y", "p", interpolated=True).data
    recall, precision = rows["recall"].to_numpy(), rows["precision"].to_numpy()
    close(rows["interpolated_precision"], [precision[recall >= r].max() for r in recall])


def test_pr_of_several_classes_gives_the_map():
    frame, classes = three_classes(), ["cat", "dog", "fox"]
    expected = sk.average_precision_score(frame["y"].to_numpy(), frame["p"].to_numpy())
    assert f"mAP {expected:.3f}" in texts(frame.eval.plot.pr("y", "p", classes=classes))


def test_det_is_on_normal_deviate_axes():
    chart = DF.eval.plot.det("y", "p")
    inside = chart.data.filter(pl.col("fpr", "fnr").is_between(0.02, 0.9).pipe(pl.all_horizontal))
    assert len(inside) > 50
    close(inside["x"], stats.norm.ppf(inside["fp"] / (1 - Y).sum()))
    close(inside["y"], stats.norm.ppf(inside["fn"] / Y.sum()))
    assert {"5%", "20%", "50%"} <= set(texts(chart))


def test_calibration_has_wilson_intervals_ece_and_the_histogram():
    chart = DF.eval.plot.calibration("y", "p", bins=5)
    diagram, histogram = (part.data for part in chart.vconcat)
    observed, mean = calibration_curve(Y, P, n_bins=5, strategy="uniform")
    sizes = np.histogram(P, 5, (0, 1))[0]
    close(diagram["observed"], observed)
    close(histogram["n"], sizes)
    first = stats.binomtest(round(observed[0] * sizes[0]), sizes[0])
    close(diagram.select("low", "high").row(0), first.proportion_ci(method="wilson"))
    assert f"ECE {np.average(abs(observed - mean), weights=sizes):.3f}" in texts(chart)


@pytest.mark.parametrize("strategy", ["quantile", "isotonic"])
def test_the_histogram_keeps_even_bins_under_other_strategies(strategy):
    histogram = DF.eval.plot.calibration("y", "p", strategy=strategy).vconcat[1].data
    close(histogram["upper"] - histogram["lower"], 0.05)
    assert histogram["n"].sum() == len(DF)


def test_confusion_has_the_users_labels():
    frame = DF.with_columns(guess=pl.col("g").shuffle(0))
    chart = frame.eval.plot.confusion("g", prediction="guess", normalize="predicted")
    close(chart.data["count"], sk.confusion_matrix(frame["g"], frame["guess"]).ravel())
    shares = sk.confusion_matrix(frame["g"], frame["guess"], normalize="pred").ravel()
    said = texts(chart)
    assert {"north", "south", "west"} <= set(said)
    figures = [float(text[:-1]) / 100 for text in said if text.endswith("%")]
    np.testing.assert_allclose(figures, shares, atol=0.001)


def test_confusion_of_many_classes_shows_the_most_confused_with_counts_in_full():
    labels = np.repeat(np.arange(30), [5] * 29 + [1490])
    guesses = np.select([labels == 0, labels == 3], [7, 1], labels)
    chart = pl.DataFrame({"y": labels, "k": guesses}).eval.plot.confusion("y", prediction="k")
    mistakes = chart.data.filter(pl.col("actual") != pl.col("predicted"), pl.col("count") > 0)
    assert mistakes.select("actual", "predicted").rows() == [("0", "7"), ("3", "1")]
    assert {"1,490", "The 20 most confused of 30 classes; 10 left out."} <= set(texts(chart))


def test_confusion_of_many_classes_with_no_mistake_shows_the_largest():
    labels = np.repeat(np.arange(30), np.arange(1, 31))
    chart = pl.DataFrame({"y": labels, "k": labels}).eval.plot.confusion("y", prediction="k")
    assert set(chart.data["actual"]) == {str(label) for label in range(10, 30)}
    assert "The 20 largest of 30 classes; 10 left out." in chart.title.subtitle


def test_thresholds_draws_each_metric():
    rows = DF.eval.plot.thresholds("y", "p", thresholds=[0.2, 0.6]).data
    scorers = {"Precision": sk.precision_score, "Recall": sk.recall_score, "F1": sk.f1_score}
    assert len(rows) == 6
    for name, x, value in rows.select("series", "x", "value").rows():
        close(value, scorers[name](Y, x <= P))


def test_net_benefit_is_drawn_beside_flagging_all():
    chart = DF.eval.plot.thresholds("y", "p", metrics="net_benefit", thresholds=[0.2])
    flagged = P >= 0.2
    close(chart.data["value"], np.mean(flagged * Y - flagged * (1 - Y) / 4))
    close(layer_with(chart, "series")["y"], np.mean(Y - (1 - Y) / 4))


def test_scores_are_each_classes_histogram_with_its_groups_threshold():
    limits = pl.DataFrame({"h": [1, 2], "threshold": [0.25, 0.75]})
    chart = DF.eval.plot.scores("y", "p", by="h", threshold=limits)
    for panel, (h, threshold) in zip(chart.concat, limits.rows(), strict=True):
        assert layer_with(panel, "threshold")["threshold"].item() == threshold
        assert panel.data["count"].sum() == (DF["h"] == h).sum()
        for name, low, high, count in panel.data.select("series", "lower", "upper", "count").rows():
            scores = DF.filter(h=h, y=int(name == "Positives"))["p"]
            assert count == scores.is_between(low, high, "left").sum()


def test_scores_that_are_no_probabilities_have_no_default_threshold():
    logits = DF.with_columns(p=(pl.col("p") - 0.1).clip(0).log())
    chart = logits.eval.plot.scores("y", "p")
    assert chart.data["count"].sum() == len(DF)
    assert not any("threshold" in text for text in texts(chart))
    assert "threshold 0.5" in texts(DF.eval.plot.scores("y", "p"))


def test_a_threshold_marks_each_models_operating_point():
    thresholds = {"p": 0.3, "q": 0.6}
    roc, pr = (plot(DF, n, "y", ["p", "q"], threshold=thresholds).layer[-1].data for n in PLOTS[:2])
    for k, (model, threshold) in enumerate(thresholds.items()):
        tn, fp, fn, tp = sk.confusion_matrix(Y, DF[model] >= threshold).ravel()
        close(roc["x", "y"].row(k), [fp / (fp + tn), tp / (tp + fn)])
        close(pr["x", "y"].row(k), [tp / (tp + fn), tp / (tp + fp)])
    assert "threshold 0.3" in texts(DF.eval.plot.thresholds("y", "p", threshold=0.3))


def test_a_cost_has_its_exact_optimum_marked():
    costs = {t: ((t <= P) & (Y == 0)).sum() + 4 * ((t > P) & (Y == 1)).sum() for t in P}
    chart = DF.eval.plot.thresholds("y", "p", metrics=fe.metrics.cost(1, 4))
    x, value = layer_with(chart, "label")["x", "value"].row(0)
    assert value == min(costs.values()) == costs[P[abs(P - x).argmin()]]
    assert f"{value:g} at {x:.3g}" in texts(chart)
    useless = pl.DataFrame({"y": [1, 0], "p": [0.2, 0.8]})
    chart = useless.eval.plot.thresholds("y", "p", metrics=fe.metrics.cost(9, 1))
    assert layer_with(chart, "label")["x", "label"].row(0) == (0.8, "1 at inf")


def test_a_colour_has_one_meaning():
    def colours(chart):
        return chart.layer[-1].encoding.color.to_dict(validate=False)["scale"]["range"]

    models = colours(DF.eval.plot.roc("y", ["p", "q"]))
    assert colours(DF.eval.plot.compare("y", ["p", "q"], by="g")) == models[1:]
    outcomes = DF.eval.plot.scores("y", "p").layer[0].encoding.color["scale"]["range"]
    metrics = colours(DF.eval.plot.thresholds("y", "p"))
    classes = colours(three_classes().eval.plot.roc("y", "p", classes=["cat", "dog", "fox"]))
    assert len({*models, *outcomes, *metrics}) == 7
    assert not set(models) & set(classes)


def test_histograms_side_by_side_share_their_heights():
    panels = DF.eval.plot.scores("y", ["p", "q"]).concat
    tallest = max(panel.data["share"].max() for panel in panels)
    assert [p.layer[0].encoding.y["scale"]["domain"] for p in panels] == [[0, tallest]] * 2


@pytest.mark.parametrize("name", PLOTS)
def test_a_chart_says_that_rows_were_dropped_or_values_are_estimates(name):
    holes = DF.with_columns(y=pl.when(pl.int_range(200) < 4).then("y"))
    said = plot(holes, name, "y", "p", missing="drop").title.subtitle
    assert "196 rows with missing values left out: 98.0% of all rows." in said
    assert "estimates from the soft labels" in plot(DF, name, fe.soft("p"), "p").title.subtitle[0]


def test_gains_and_lift():
    rows, caught = DF.eval.plot.gains("y", "p").data[1:], Y[np.argsort(-P)].cumsum() / Y.sum()
    flagged = np.arange(1, len(Y) + 1) / len(Y)
    close(rows.select("alert_rate", "recall", "lift"), np.c_[flagged, caught, caught / flagged])


@pytest.mark.parametrize(
    ("metric", "scorer", "sign"),
    [("roc_auc", sk.roc_auc_score, -1), ("brier", sk.brier_score_loss, 1)],
)
def test_metrics_sorts_the_best_first_and_marks_the_overall_value(metric, scorer, sign):
    chart = DF.eval.plot.metrics("y", "p", by="g", metrics=metric)
    expected = {g: scorer(part["y"], part["p"]) for (g,), part in DF.group_by("g")}
    close(chart.data["value"], [expected[g] for g in chart.data["segment"]])
    assert chart.data.select(pl.col("value").is_between("low", "high").all()).item()
    close(layer_with(chart, "value")["value"], [scorer(Y, P)])
    drawn = [text for text in texts(chart) if text in expected]
    assert drawn == sorted(expected, key=lambda g: sign * expected[g])


def test_resampling_that_nobody_asked_for_stops_at_a_size(monkeypatch):
    monkeypatch.setattr("frame_eval.plots.intervals.MOST_RESAMPLED", 100)
    chart = DF.eval.plot.metrics("y", "p", metrics=["roc_auc", "interpolated_ap"])
    assert [panel.data["low"].count() for panel in chart.concat] == [1, 0]
    assert "left out at this size" in " ".join(chart.title.subtitle)
    asked = DF.eval.plot.metrics("y", "p", metrics="interpolated_ap", ci=0.9)
    assert asked.data["low"].count() == 1
    assert DF.eval.plot.metrics("y", "p", ci=None).data["low"].count() == 0


@pytest.mark.parametrize("name", PLOTS)
def test_every_kind_of_frame_gives_the_same_valid_chart(name):
    expected = plot(DF, name, "y", ["p", "q"]).to_dict()
    for kind in ("lazy", "pandas"):
        assert plot(as_kind(DF, kind), name, "y", ["p", "q"]).to_dict(validate=False) == expected


def test_group_bys_and_subtotals():
    expected = DF.eval.plot.roc("y", "p", by="g").data
    for grouped in (DF.group_by("g"), DF.lazy().group_by("g"), as_kind(DF, "pandas").groupby("g")):
        assert grouped.eval.plot.roc("y", "p").data.equals(expected)
        assert len(grouped.eval.plot.metrics("y", "p").data) == 3
    frame = DF.with_columns(pl.col("g").replace("west", None))
    rows = frame.eval.plot.metrics("y", "p", by=fe.rollup("g")).data
    assert rows["segment"].to_list() == ["north", "south", "(missing)", "All"]


def test_duckdb_is_drawn_like_polars(tmp_path):
    duckdb = pytest.importorskip("duckdb", reason="needs the duckdb extra")
    DF.write_parquet(tmp_path / "rows.parquet")
    with duckdb.connect() as connection:
        relation = connection.read_parquet(str(tmp_path / "rows.parquet"))
        assert plot(relation, "roc", "y", "p").data.equals(DF.eval.plot.roc("y", "p").data)
        chart = plot(relation, "metrics", "y", "p", metrics=["f1", "interpolated_ap"])
    close(chart.concat[0].data["value"], [sk.f1_score(Y, P >= 0.5)])
    assert [panel.data["low"].count() for panel in chart.concat] == [1, 0]
    assert "left out" in " ".join(chart.title.subtitle)


@pytest.fixture(scope="module")
def many_groups():
    frame = predictions(40_000)
    store = (np.random.default_rng(0).random(len(frame)) ** 0.5 * 50).astype(int)
    return frame.with_columns(g=pl.format("{} {}", pl.lit("a long name " * 20), pl.Series(store)))


@pytest.mark.parametrize("name", PLOTS)
def test_fifty_groups_make_a_small_chart_that_says_what_is_left_out(many_groups, name):
    chart = plot(many_groups, name, "y", "p", by="g")
    shown = {"confusion": 12, "scores": 12, "thresholds": 6, "metrics": 30}.get(name, 10)
    assert f"The {shown} largest of 50 groups; {50 - shown} left out." in chart.title.subtitle
    assert len(chart.to_json(validate=False)) < 1_000_000


def test_the_groups_shown_are_the_largest_and_no_option_meets_the_row_limit(many_groups):
    rows = many_groups.eval.plot.roc("y", "p", by="g", max_points=10**6).data
    largest = many_groups["g"].value_counts(sort=True)["g"].head(10)
    assert {name[-2:] for name in rows["series"]} == {name[-2:] for name in largest}
    assert 4000 < len(rows) <= 5000
    for part in many_groups.eval.plot.calibration("y", "p", bins=10_000).vconcat:
        assert len(part.data) <= 5000


@pytest.mark.parametrize("name", [*PLOTS, "trend", "compare_groups"])
def test_users_text_stays_text(name, capfd):
    names = ["</script><b>", "a.b['0']\\", '"&amp;\x00', "constructor"]
    key = '^k."[0]\\$'
    frame = DF.head(60).with_columns(pl.Series(key, names * 15)).rename({"p": "*"})
    chart = plot(
        frame,
        name,
        "y",
        "*",
        **{{"trend": "time", "compare_groups": "across"}.get(name, "by"): key},
    )
    assert {name.strip("\x00") for name in names} <= {t.split(" ")[0] for t in texts(chart)}
    assert "</script" not in chart.to_json(validate=False)
    assert "ERROR" not in capfd.readouterr().err


def test_groups_that_read_alike_stay_apart():
    frame = DF.with_columns(g=pl.format("{}{}{}", pl.lit("a" * 50), "g", pl.lit("z" * 50)))
    assert frame.eval.plot.roc("y", "p", by="g").data["series"].n_unique() == 3


@pytest.mark.parametrize("name", PLOTS)
def test_no_rows_and_one_class_still_give_a_chart(name):
    for frame in (DF.clear(), DF.filter(y=0)):
        chart = plot(frame, name, "y", "p")
        assert chart.title.text in json.dumps(chart.to_dict(validate=False), allow_nan=False)


def test_charts_can_be_restyled_and_combined():
    chart = DF.eval.plot.roc("y", "p").properties(title="Mine") | DF.eval.plot.pr("y", "p")
    assert "Mine" in texts(chart.configure_axis(grid=False))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        *((name, {"wieght": "w"}, "Did you mean 'weight'") for name in PLOTS),
        ("pr", {"interpolate": True}, "Did you mean 'interpolated'"),
        ("confusion", {"normalize": "actaul"}, "Did you mean 'actual'"),
        ("thresholds", {"metrics": "roc_auc"}, "takes count metrics"),
        ("metrics", {"metrics": []}, "metrics is empty"),
        ("metrics", {"ci": 95}, "ci must be"),
        ("roc", {"average": "macro"}, "takes no average"),
        ("calibration", {"scale": "logs"}, "Unknown scale 'logs'"),
        ("calibration", {"top_label": True}, "top_label is for one label"),
        ("compare", {}, "two or more models"),
        ("compare_groups", {"across": "g", "reference": "east"}, "Unknown reference"),
        ("trend", {"time": ["g", "h"]}, "time must be one column"),
        ("roc", {"max_points": 1}, "max_points must be"),
    ],
)
def test_bad_options_are_refused(name, options, message):
    with pytest.raises(fe.EvalError, match=message):
        plot(DF, name, "y", "p", **options)


def test_altair_is_imported_on_use_and_its_absence_gives_the_install_command():
    script = """
import sys, frame_eval, polars as pl
assert "altair" not in sys.modules
sys.modules["altair"] = None
df = pl.DataFrame({"y": [0, 1], "p": [0.2, 0.8]})
for use in (lambda: df.eval.plot, lambda: df.eval.report("y", "p")):
    try:
        use()
    except ImportError as error:
        print(error)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.count('pip install "frame_eval[plot]"') == 2


@pytest.mark.parametrize("name", ["roc", "metrics", "confusion"])
@pytest.mark.parametrize("word", ["a\u2028b\u2029c", "if"])
def test_names_are_not_read_as_expressions(name, word):
    frame = DF.head(40).with_columns(pl.lit(word).alias("key"))
    for by in ("key", None):
        chart = plot(frame, name, "y", fe.models({word: "p", "other": "q"}), by=by)
        assert any(" ".join(word.split()) in line for line in texts(chart))


def test_a_pandas_threshold_table_may_hold_its_keys_in_the_index():
    frame = as_kind(DF, "pandas")
    table = frame.eval.choose_threshold("y", "p", by="g", maximize="f1")
    chart = frame.eval.plot.metrics("y", "p", by="g", metrics="f1", threshold=table.set_index("g"))
    close(chart.data["value"], table["f1"])
