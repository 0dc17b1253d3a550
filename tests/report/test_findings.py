"""The opening says what the tests show, and no more."""

import html
import re

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import expit
from sklearn import metrics as sk

import frame_eval as fe

pytest.importorskip("altair", reason="needs the plot extra")
pytest.importorskip("vl_convert", reason="needs the plot extra")


def scored():
    """`p` is calibrated, `twin` as good, and `broken` is noise in segment c and in period 3."""
    rng, size = np.random.default_rng(0), 2000
    z = rng.normal(-0.5, 1.5, size)
    g, t = rng.choice(list("abcdefgh"), size), rng.integers(8, size=size)
    return pl.DataFrame(
        {
            "y": (rng.random(size) < expit(z)).astype(int),
            "z": z,
            "p": expit(z),
            "twin": expit(z + rng.normal(0, 0.01, size)),
            "broken": expit(np.where((g == "c") | (t == 3), rng.permutation(z), z)),
            "g": g,
            "t": t,
            "k": rng.integers(1, 4, size),
        }
    )


DF = scored()
SMALL = DF.head(300)


def words(report, section="Findings"):
    body = report._page.body.split(f"<h2>{section}</h2>")[1].split("</section>")[0]
    bare = re.sub(r"<script.*?</script>|<[^>]+>", " ", body, flags=re.DOTALL)
    return " ".join(html.unescape(bare).split())


def auc(rows, score="broken"):
    return f"{sk.roc_auc_score(rows['y'], rows[score]):.3f}"


@pytest.fixture(scope="module")
def planted():
    return DF.eval.report("y", ["broken", "p"], by="g", time="t")


def test_planted_faults_are_named(planted):
    said = words(planted)
    assert "“p” is better than “broken” in ROC AUC, average precision" in said
    for name, key, level in (("c", "g", "c"), ("t: 3", "t", 3)):
        others = DF.filter(pl.col(key) != level).partition_by(key)
        aucs = [sk.roc_auc_score(part["y"], part["broken"]) for part in others]
        mean = np.average(aucs, weights=list(map(len, others)))
        values = f"{auc(DF.filter(pl.col(key) == level))} against {mean:.3f}"
        assert f"For “broken” it is lower in {name} ({values})" in said
    assert "For “p”" not in said
    assert "The probabilities of “broken” are miscalibrated beyond noise" in said
    assert "no evidence that the probabilities of “p” are miscalibrated" in said
    assert f"c broken {auc(DF.filter(g='c'))}" in words(planted, "Segments").split("that differ")[1]


def test_segments_where_a_model_is_worse_than_the_baseline_are_named(planted):
    assert "no evidence that “p” is worse than “broken” in ROC AUC for any segment" in words(
        planted
    )
    report = DF.eval.report("y", ["p", "broken"], by=fe.rollup("g"), sections="findings")
    values = f"{auc(DF.filter(g='c'))} against {auc(DF.filter(g='c'), 'p')}"
    assert words(report).startswith("“broken” is worse than “p” in ROC AUC")
    assert re.search(rf"ROC AUC for \d of 8 segments : c \({values}\)", words(report))
    expected = DF.eval.compare("y", ["p", "broken"], by=fe.rollup("g"), metrics="roc_auc")
    assert_frame_equal(report.tables["segment_comparison"], expected)


def test_the_gate_and_the_notes_lead_the_chosen_sections():
    gate = SMALL.eval.gate("y", "p", at_least={"roc_auc": 0.99})
    report = SMALL.eval.report("y", "p", gate=gate, notes="<b>Wait", sections=["gains", "headline"])
    page = report._page.body
    assert re.findall("<h2>(.*?)</h2>", page) == ["Gate failed", "Headline", "Gains"]
    assert str(gate).splitlines()[1] in words(report, "Gate failed")
    assert page.index("&lt;b&gt;Wait") < page.index("Headline")
    assert "roc" not in report.tables


def test_a_threshold_that_no_score_reaches_is_explained():
    low = SMALL.with_columns(pl.col("p") / 3)
    report = low.eval.report("y", "p", sections=["findings", "headline"])
    precision, recall, thresholds = sk.precision_recall_curve(low["y"], low["p"])
    best = thresholds[np.argmax(precision * recall / (precision + recall + 1e-12))]
    assert "No score reaches the default threshold" in words(report)
    assert f"threshold={best:.3g}" in words(report)
    assert "n/a" not in words(report, "Headline")
    assert report.tables["overall"]["recall"].item() == 0


def test_estimates_are_called_so():
    report = SMALL.eval.report(fe.soft("p"), "p", sections="headline")
    assert "estimates from the soft labels “p”" in report._page.body


@pytest.mark.parametrize(("first_day", "is_named"), [(0, True), (2, False)])
def test_a_partial_first_week_is_no_finding(first_day, is_named):
    day = pl.int_range(pl.len()) % 70
    frame = DF.with_columns(
        p=pl.when(day < 7).then(1 - pl.col("p")).otherwise("p"),
        date=pl.date(2024, 1, 1) + pl.duration(days=day),
    ).filter(day >= first_day)
    report = frame.eval.report("y", "p", time="date", sections=["findings", "trend"])
    assert ("2024-01-01" in words(report)) == is_named
    assert ("first week looks incomplete" in words(report, "Trend")) != is_named


def test_noise_is_not_a_finding():
    said = words(DF.eval.report("y", ["p", "twin"], by="g", time="t"))
    assert "no evidence that “twin” differs from “p” in ROC AUC, average precision" in said
    assert "no evidence that ROC AUC in any of the 8 segments differs" in said
    assert "no evidence that ROC AUC in any of the 8 periods differs" in said
    assert "beyond noise" not in said


def test_a_segment_must_differ_after_adjustment():
    rng = np.random.default_rng(1)
    frame = DF.with_columns(g=rng.integers(40, size=len(DF)), said=pl.col("z").ge(0).cast(int))
    report = frame.eval.report("y", prediction="said", by="g")
    assert report.tables["segment_differences"]["p_value"].min() < 0.05
    assert "no evidence that accuracy in any of the 40 segments" in words(report)


def test_without_intervals_nothing_is_claimed():
    said = words(DF.eval.report("y", ["broken", "p"], by="g", ci=None))
    assert "Nothing was tested" in said
    assert not re.search("better|evidence|differs|beyond noise", said)


@pytest.mark.parametrize(
    ("score", "options", "cause"),
    [
        ("p", {"pos_label": 0, "metrics": "brier"}, "lower scores mean positive"),
        (fe.lower_is_positive("p"), {}, "drop fe.lower_is_positive"),
    ],
)
def test_a_reversed_ranking_comes_first_with_its_causes(score, options, cause):
    said = words(SMALL.eval.report("y", score, **options))
    assert said.startswith(f"ROC AUC is {sk.roc_auc_score(SMALL['y'], -SMALL['p']):.3f} (")
    assert "clearly below the 0.5" in said
    assert "pos_label" in said
    assert cause in said


def test_an_auc_just_below_a_half_may_be_noise():
    frame = pl.DataFrame({"y": [0, 1] * 20, "p": range(40, 0, -1)})
    assert "0.475 (" in (said := words(frame.eval.report("y", "p")))
    assert "though that may be noise" in said


def test_metrics_and_title():
    profit = fe.metrics.from_counts("profit", lambda c: 10 * c.tp - 3 * c.fp)
    asked = {"profit": profit, "<b>flagged": "alert_rate"}
    frame = SMALL.with_columns(bold=pl.col("p").sqrt())
    report = frame.eval.report(
        "y", ["p", "bold"], by="g", time="t", metrics=asked, title="Q3 <i>review"
    )
    for name in ("overall", "segments", "trend"):
        assert [c for c in report.tables[name].columns if c in (*asked, "roc_auc")] == list(asked)
    assert report.tables["comparison"]["metric"].to_list() == list(asked)
    # A total would differ with a segment's size alone.
    assert set(report.tables["segment_differences"]["metric"]) == {"<b>flagged"}
    assert "higher in <b>flagged" in words(report).replace("higher than “p”", "higher")
    assert "<h1>Q3 &lt;i&gt;review</h1>" in report._page.body


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": []}, "needs a metric"),
        ({"title": 3}, "must be text"),
        ({"notes": ["a"]}, "notes must be text"),
        ({"sections": ["trends"]}, "Did you mean 'trend'"),
        ({"gate": True}, "result of df.eval.gate"),
    ],
)
def test_bad_contents_are_refused(options, message):
    with pytest.raises(fe.EvalError, match=message):
        SMALL.eval.report("y", "p", **options)


def test_the_gains_table(planted):
    top = DF.top_k(200, by="p")
    caught, share = top["y"].sum(), top["y"].mean()
    row = words(planted, "Gains").split(f"{top['p'].min():.4g} to {top['p'].max():.4g} ")[-1]
    assert row.startswith(f"200 {caught} {share:.1%} ")
    assert f" {share / DF['y'].mean():.2f} 10.0% {caught / DF['y'].sum():.1%} " in row


def test_multiclass_ece_has_its_own_curve():
    rng = np.random.default_rng(0)
    scores, labels = rng.dirichlet([1, 1, 1], 200), rng.integers(3, size=200)
    report = pl.DataFrame({"y": labels, "p": scores}).eval.report("y", "p", classes=range(3))
    curve = report.tables["top_label_calibration"]
    assert (curve["observed"] * curve["n"]).sum() == pytest.approx(
        (scores.argmax(1) == labels).sum()
    )
    ece = ((curve["observed"] - curve["mean_score"]).abs() * curve["n"]).sum() / 200
    assert report.tables["overall"]["ece"].item() == pytest.approx(ece)
    assert f"ECE {ece:.3f}" in report._page.body
    assert "class_label" in report.tables["calibration"].columns
    assert "The top class's probabilities are miscalibrated" in words(report)


def test_counts_logits_and_ignored_rows_give_the_findings_of_plain_rows():
    padded = pl.concat([SMALL, SMALL.head(20).with_columns(y=pl.lit(-100, pl.Int64))])
    read = padded.eval.report("y", fe.logits("z"), by="g", weight=fe.counts("k"), ignore=-100)
    repeated = SMALL[np.repeat(np.arange(300), SMALL["k"])]
    assert words(read) == words(repeated.eval.report("y", "p", by=fe.rollup("g")))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"by": pl.col("g").alias("method")}, "a column named “method”"),
        ({"by": fe.grouping_sets(["g"], ["t"])}, "these grouping sets overlap"),
        ({"by": "g", "metrics": "tp"}, "may be totals"),
    ],
)
def test_segments_that_cannot_be_tested_say_why(options, reason):
    frame = SMALL.with_columns(said=pl.col("z").ge(0).cast(int))
    assert reason in words(frame.eval.report("y", prediction="said", **options))


def test_slow_tests_wait_to_be_asked_for(monkeypatch):
    monkeypatch.setattr("frame_eval.report.differences.MOST_REREAD", 100)
    options = {"by": "g", "metrics": "brier", "cluster": "t"}
    assert "ci=0.95 adds the tests" in words(SMALL.eval.report("y", "p", **options))
    tables = SMALL.eval.report("y", "p", ci=0.95, **options).tables
    assert len(tables["segment_differences"]) == 8
    assert "tpr_low" not in tables["roc"].columns


def test_unretrieved_rows_leave_out_what_needs_every_score():
    frame = SMALL.with_columns(p=pl.when(pl.col("p") > 0.2).then("p"))
    tables = frame.eval.report("y", "p", missing="unretrieved").tables
    assert not {"gains", "calibration"} & set(tables)


def test_duckdb_has_the_same_intervals_and_findings(duckdb, planted):
    report = fe.evaluate(duckdb.load(DF)).report("y", ["broken", "p"], by="g", time="t")
    assert words(report) == words(planted)
    for name in ("overall", "comparison", "gains", "segments", "trend"):
        assert_frame_equal(report.tables[name], planted.tables[name], check_dtypes=False)


def test_clusters_on_duckdb_keep_the_intervals_that_have_a_formula(duckdb):
    report = fe.evaluate(duckdb.load(SMALL)).report("y", "p", cluster="g", metrics="recall")
    assert report.tables["overall"]["recall_low"].count() == 1
    assert "cannot be computed here" in words(report, "Gains")
    assert "The values of g are taken as independent" in words(report)
    assert "noise alone" not in words(report)
