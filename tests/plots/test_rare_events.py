"""With 0.2% positives, the plots spread their points out, and still draw the right numbers."""

import numpy as np
import polars as pl
import pytest
from scipy import special, stats
from sklearn import metrics as sk

import frame_eval as fe

pytest.importorskip("altair", reason="needs the plot extra")


def calibrated(n, shift):
    rng = np.random.default_rng(0)
    logits = rng.normal(shift, 1.6, n)
    p = special.expit(logits)
    return pl.DataFrame({"y": (rng.random(n) < p).astype(int), "p": p, "z": logits})


RARE, EVEN = calibrated(30_000, -7.5), calibrated(400, 0)


def is_log(chart):
    return '"type": "log"' in chart.to_json(validate=False)


@pytest.mark.parametrize("name", ["calibration", "scores", "gains", "thresholds", "pr"])
def test_only_rare_events_get_a_logarithmic_axis(name):
    assert is_log(getattr(RARE.eval.plot, name)("y", "p"))
    assert not is_log(getattr(EVEN.eval.plot, name)("y", "p"))


def test_the_reliability_diagram_spreads_the_rows_over_its_bins():
    chart = RARE.eval.plot.calibration("y", "p")
    diagram, histogram = (part.data for part in chart.vconcat)
    assert diagram["n"].sum() == histogram["n"].sum() == len(RARE)
    assert diagram["n"].max() < len(RARE) / 3
    for lower, upper, observed in diagram.select("lower", "upper", "observed").rows():
        inside = RARE.filter(pl.col("p").is_between(lower, upper, "right"))
        assert observed == pytest.approx(inside["y"].mean(), rel=1e-6)
    assert diagram["y"].min() > 0
    assert f"ECE {RARE.eval.ece('y', 'p')['ece'].item():.4f}" in chart.to_json(validate=False)


def test_low_scores_fill_a_shorter_linear_axis():
    frame = calibrated(5000, -3).with_columns(p=special.expit(pl.col("z") / 3 - 1.5))
    frame = frame.with_columns(y=pl.Series(np.random.default_rng(1).random(5000)) < pl.col("p"))
    chart = frame.eval.plot.calibration("y", "p")
    diagram, histogram = (part.data for part in chart.vconcat)
    assert not is_log(chart)
    assert chart.vconcat[1].encoding.x["scale"]["domain"][1] <= 0.5
    assert len(diagram) >= 9
    assert diagram["n"].sum() == histogram["n"].sum() == len(frame)


def test_scale_and_given_edges_overrule_the_default():
    linear = RARE.eval.plot.calibration("y", "p", scale="linear")
    assert not is_log(linear)
    assert linear.vconcat[0].data["upper"][0] == 0.1
    assert is_log(EVEN.eval.plot.calibration("y", "p", scale="log"))
    given = RARE.eval.plot.calibration("y", "p", bins=[0, 0.001, 1])
    assert given.vconcat[0].data["upper"].to_list() == [0.001, 1]


def test_the_histogram_holds_every_row_and_no_bar_holds_most():
    bars = RARE.eval.plot.scores("y", "p").data
    assert bars["count"].sum() == len(RARE)
    assert bars["share"].max() < 0.2
    middle = bars.filter(series="Negatives").sort("count").row(-1, named=True)
    scores = RARE.filter(y=0)["p"]
    assert middle["count"] == scores.is_between(middle["lower"], middle["upper"], "left").sum()


def test_scores_that_do_not_crowd_keep_a_linear_axis():
    assert not is_log(
        RARE.with_columns(p=pl.col("p").rank() / len(RARE)).eval.plot.scores("y", "p")
    )
    assert not is_log(RARE.eval.plot.scores("y", fe.logits("z")))


@pytest.mark.parametrize("name", ["gains", "pr"])
def test_rarity_is_seen_whichever_way_the_scores_run(name):
    frame = RARE.with_columns(z=-pl.col("z"))
    assert is_log(getattr(frame.eval.plot, name)("y", fe.lower_is_positive("z")))


def test_top_label_draws_the_curve_behind_the_multiclass_ece():
    rng = np.random.default_rng(1)
    scores, labels = rng.dirichlet([1, 1, 1], 200), rng.integers(0, 3, 200)
    frame = pl.DataFrame({"y": labels, "p": scores})
    chart = frame.eval.plot.calibration("y", "p", classes=[0, 1, 2], top_label=True)
    top, right = scores.max(axis=1), scores.argmax(axis=1) == labels
    observed = stats.binned_statistic(top, right, bins=10, range=(0, 1)).statistic
    rows = chart.vconcat[0].data
    np.testing.assert_allclose(rows["observed"], observed[~np.isnan(observed)], rtol=1e-6)
    ece = np.average(abs(rows["observed"] - rows["mean_score"]), weights=rows["n"])
    assert f"ECE {ece:.3f}" in chart.to_json(validate=False)


@pytest.mark.parametrize(
    ("name", "options", "prefix", "trials"),
    [
        ("roc", {}, "tpr_", "fn"),
        ("pr", {}, "precision_", "fp"),
        ("thresholds", {"metrics": "recall"}, "", "fn"),
    ],
)
def test_a_curve_has_wilsons_band_only_when_asked(name, options, prefix, trials):
    draw = getattr(EVEN.eval.plot, name)
    assert f"{prefix}low" not in draw("y", "p", **options).data.columns
    row = draw("y", "p", ci=0.9, interval="classic", **options).data.row(60, named=True)
    expected = stats.binomtest(row["tp"], row["tp"] + row[trials]).proportion_ci(0.9, "wilson")
    assert (row[f"{prefix}low"], row[f"{prefix}high"]) == pytest.approx(expected, rel=1e-6)


def test_the_roc_runs_on_through_the_unretrieved_rows():
    frame = EVEN.head(100).with_columns(p=pl.when(pl.col("p") > 0.4).then("p"))
    rows = frame.eval.plot.roc("y", "p", missing="unretrieved").data
    expected = sk.roc_auc_score(frame["y"], frame["p"].fill_null(0))
    assert sk.auc(rows["fpr"], rows["tpr"]) == pytest.approx(expected, rel=1e-5)
