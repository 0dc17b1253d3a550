"""The report says the right things, and its page works offline in a browser."""

import datetime
import html
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from frames import as_kind, columns_of, predictions
from sklearn import metrics as sk

import frame_eval as fe

pytest.importorskip("altair", reason="needs the plot extra")
pytest.importorskip("vl_convert", reason="needs the plot extra")

DF = predictions(300).with_columns(
    t=pl.datetime(2024, 1, 1) + pl.duration(hours=pl.int_range(300) * 13),
    g=pl.when(pl.int_range(300) < 8).then(pl.lit("tiny")).otherwise("g"),
)
Y, P = DF["y"].to_numpy(), DF["p"].to_numpy()
MARKUP = "</script><img src=x>\"a.b['0']\\"


@pytest.fixture
def read(tmp_path):
    """A report's words, without its scripts and tags."""

    def words(report):
        report.save(tmp_path / "page.html")
        main = (tmp_path / "page.html").read_text("utf-8").split("<main>")[1].split("</main>")[0]
        bare = re.sub(r"<script.*?</script>|<[^>]+>", " ", main, flags=re.DOTALL)
        return " ".join(html.unescape(bare).split())

    return words


@pytest.fixture(scope="module")
def full():
    return DF.eval.report("y", ["q", "p"], by="g", threshold=0.3)


def test_the_headline_has_intervals_and_says_what_the_threshold_does(full, read):
    page, row = read(full), full.tables["overall"].row(1, named=True)
    auc = sk.roc_auc_score(Y, P)
    assert row["roc_auc_low"] < auc < row["roc_auc_high"]
    assert f"ROC AUC {auc:.3f} {row['roc_auc_low']:.3f} to {row['roc_auc_high']:.3f}" in page
    tn, fp, fn, tp = sk.confusion_matrix(Y, P >= 0.3).ravel()
    assert (
        f"At a threshold of 0.3, the model flags {(tp + fp) / 300:.1%} of rows, and"
        f" {tp / (tp + fp):.1%} of those flags are right. It catches {tp / (tp + fn):.1%} of the"
        f" positives ({tp} of {tp + fn}), and raises a false alarm on {fp / (fp + tn):.1%} of the"
        f" negatives ({fp} of {fp + tn})."
    ) in page


def test_only_small_segments_are_marked(full, read):
    page = read(full)
    assert re.findall(r"(\w+) small [pq] ", page) == ["tiny", "tiny"]
    north = DF.filter(g="north")
    auc = sk.roc_auc_score(north["y"], north["p"])
    assert f"north p {len(north)} {north['y'].sum()} {auc:.3f}" in page


def test_models_are_compared_in_each_metrics_direction(read):
    page = read(DF.with_columns(q=1 - P).eval.report("y", ["q", "p"]))
    gain = sk.roc_auc_score(Y, P) - sk.roc_auc_score(Y, 1 - P)
    saved = sk.brier_score_loss(Y, P) - sk.brier_score_loss(Y, 1 - P)
    assert "p against q" in page
    assert f"ROC AUC better +{gain:.3f}" in page
    assert f"Brier score better {saved:.3f}" in page


def test_tables_are_eager_frames_of_the_inputs_library_and_times_become_weeks(kind):
    frame = as_kind(DF, kind)
    tables = frame.eval.report("y", "p", time="t", ci=None).tables
    expected = pd.DataFrame if kind == "pandas" else pl.DataFrame
    assert all(type(table) is expected for table in tables.values())
    assert {"overall", "roc", "pr", "calibration", "confusion", "trend"} <= set(tables)
    assert not {"segments", "comparison"} & set(tables)
    mondays = [t.date() - datetime.timedelta(t.weekday()) for t in DF["t"]]
    weeks, sizes = np.unique(mondays, return_counts=True)
    trend = columns_of(tables["trend"])
    assert [t.date() for t in trend["t"]] == list(weeks)
    assert trend["n"] == list(sizes)


def test_scores_that_are_no_probabilities(read):
    frame = DF.with_columns(p=pl.col("p").rank())
    report = frame.eval.report("y", "p")
    page = read(report)
    assert "Calibration is left out: the scores run from 1 to 300, so they are not" in page
    assert "Pass threshold=" in page
    assert not {"calibration", "confusion"} & set(report.tables)
    assert "At a threshold of 151, the model flags 50.0%" in read(
        frame.eval.report("y", "p", threshold=151)
    )


def test_several_classes(read):
    rng = np.random.default_rng(0)
    scores = rng.dirichlet([1, 1, 1], 120)
    labels = np.array([rng.choice(3, p=p) for p in scores])
    report = pl.DataFrame({"y": labels, "p": scores}).eval.report("y", "p", classes=range(3))
    guess = scores.argmax(axis=1)
    assert f"top score is right for {sk.accuracy_score(labels, guess):.1%} of rows" in read(report)
    recalls = sk.recall_score(labels, guess, average=None)
    np.testing.assert_allclose(report.tables["classes"]["recall"], recalls)
    halved = pl.DataFrame({"y": labels, "p": scores / 2})
    assert "do not sum to 1" in read(halved.eval.report("y", "p", classes=range(3), ci=None))


def test_predicted_labels(read):
    report = DF.with_columns(k=pl.lit(0)).eval.report("y", prediction="k")
    assert "The model flags no rows" in read(report)
    assert "roc" not in report.tables


def test_a_large_frame_keeps_the_quick_intervals_and_says_so(monkeypatch, read):
    monkeypatch.setattr("frame_eval.plots.intervals.MOST_RESAMPLED", 100)
    best = fe.metrics.from_sweep("best", lambda s: (s.tp - s.fp).max().clip(0))
    report = DF.eval.report("y", ["q", "p"], metrics=["roc_auc", best])
    assert report.tables["overall"].select("roc_auc_low", "best_low").count().row(0) == (2, 0)
    assert set(report.tables["comparison"]["method"]) == {"delong", None}
    assert "Best not tested" in read(report)
    assert "left out at this size; ci=0.95 adds them" in read(report)


def test_a_failed_save_leaves_the_earlier_file_whole(full, tmp_path, monkeypatch):
    target = tmp_path / "report.html"
    target.write_text("earlier")

    def fill_the_disk(path, text, **options):
        path.write_bytes(text[:100].encode())
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_text", fill_the_disk)
        with pytest.raises(OSError, match="No space"):
            full.save(target)
    assert target.read_text() == "earlier"
    full.save(str(target))
    assert target.read_text("utf-8").endswith("</html>\n")
    assert list(tmp_path.iterdir()) == [target]


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (DF, {"treshold": 0.3}, "Did you mean 'threshold'"),
        (DF, {"time": "tt", "ci": None}, "Did you mean 't'"),
        (predictions(600), {"time": "q", "ci": None}, "600 distinct values"),
        (DF, {"by": "h", "threshold": pl.DataFrame({"h": [1], "threshold": [0.5]})}, "Join"),
        (DF.group_by("g"), {}, "on the frame itself"),
        (DF.clear(), {}, "no rows"),
    ],
)
def test_bad_input_is_refused(frame, options, message):
    with pytest.raises(fe.EvalError, match=message):
        frame.eval.report("y", "p", **options)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs playwright")
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        yield driver.chromium.launch(executable_path=chromium, args=quiet)


def test_the_page_draws_its_charts_offline_and_keeps_markup_as_text(browser, tmp_path):
    frame = DF.with_columns(pl.col("g").replace("north", MARKUP)).rename({"y": "<i>y", "g": "<u>"})
    models = fe.models({"old": "q", MARKUP: "p"})
    frame.eval.report("<i>y", models, by="<u>", time="t").save(tmp_path / "report.html")
    address, requests, complaints = (tmp_path / "report.html").as_uri(), [], []
    page = browser.new_page(offline=True)
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.goto(address)
    page.wait_for_selector("main:not(:has(.chart:not(:has(.role-mark path))))")

    assert page.locator(".chart svg").count() == 15
    assert page.locator("main img, main i, main u").count() == 0
    assert page.title() == "How well 2 models predict “<i>y”"
    assert page.locator("tbody th", has_text=MARKUP).count() == 5
    assert f"{MARKUP} (AUC" in page.locator(".chart").first.text_content().replace("\u200b", "")

    page.locator(".chart .mark-symbol.role-mark path").nth(400).hover(force=True)
    assert re.search("Threshold.*TP.*FN", page.text_content("#vg-tooltip-element"), re.DOTALL)
    page.mouse.move(0, 0)
    for width in (1280, 375):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("() => document.querySelector('main').scrollWidth") <= width
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 680, "height": 960})  # A4, within its margins
    assert page.evaluate("() => document.querySelector('main').scrollWidth") <= 680
    assert page.locator("details li").first.evaluate("item => item.checkVisibility()")
    assert (requests, complaints) == ([address], [])


def test_a_notebook_shows_the_page(browser):
    report = DF.with_columns(k=pl.lit(1)).eval.report("y", prediction="k", ci=None)
    page = browser.new_page(offline=True)
    page.set_content(report._repr_html_())
    cells = page.frame_locator("iframe").locator(".chart .mark-text.role-mark text")
    assert cells.nth(3).text_content() == str(Y.sum())


@pytest.mark.parametrize(
    ("first", "hours", "rows"),
    [
        ("2023-11-04 04:00", 73, [24, 25, 24]),
        ("2023-11-05 04:00", 73, [25, 24, 24]),
        ("2023-03-12 05:00", 71, [23, 24, 24]),
        ("2023-11-05 04:00", 3, [1, 1, 1]),
    ],
)
def test_a_day_is_one_point_where_clocks_change_at_midnight(first, hours, rows, kind):
    start = pl.lit(datetime.datetime.fromisoformat(f"{first}Z"))
    times = (start + pl.duration(hours=pl.int_range(hours))).dt.convert_time_zone("America/Havana")
    frame = as_kind(DF.head(hours).with_columns(t=times), kind)
    trend = frame.eval.report("y", "p", time="t", ci=None).tables["trend"]
    assert list(trend["n"]) == rows


def test_class_scores_that_do_not_sum_to_one_on_duckdb(read):
    duckdb = pytest.importorskip("duckdb", reason="needs the duckdb extra")
    rows = duckdb.sql("SELECT i % 2 y, i / 100 a, i / 200 b FROM range(40) t(i)")
    words = read(fe.evaluate(rows).report("y", {0: "a", 1: "b"}))
    assert "do not sum to 1" in words
    assert "Brier" not in words


@pytest.mark.parametrize("off", [0, 0.3])
def test_single_rows_that_do_not_sum_to_one_on_duckdb(duckdb, read, off):
    # Two rows are off in opposite ways, so the totals show nothing.
    a, b = [0.6 + off, 0.4 - off, 0.3, 0.8], [0.4, 0.6, 0.7, 0.2]
    rows = duckdb.load(pl.DataFrame({"y": list("abba"), "a": a, "b": b}))
    report = fe.evaluate(rows).report("y", {"a": "a", "b": "b"})
    assert ("do not sum to 1" in read(report)) == bool(off)
    assert ("brier" in report.tables["overall"].columns) != bool(off)


def test_a_report_is_not_saved_under_the_name_of_another_format(tmp_path):
    report = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]}).eval.report("y", "p")
    for name in ("report.pdf", "report.PNG"):
        with pytest.raises(fe.EvalError, match="HTML page"):
            report.save(tmp_path / name)
    report.save(tmp_path / "report-v1.2")
    assert [path.name for path in tmp_path.iterdir()] == ["report-v1.2"]
