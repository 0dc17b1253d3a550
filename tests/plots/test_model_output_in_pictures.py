"""The charts and the report, for wrapped scores and for rows that are not whole."""

import numpy as np
import polars as pl
import pytest
from frames import predictions
from polars.testing import assert_frame_equal
from scipy.special import logit

import frame_eval as fe

pytest.importorskip("altair")

POINTS = fe.lower_is_positive("points")


def scored():
    frame = predictions(150)
    return frame.with_columns(
        z=logit(frame["p"].to_numpy()), points=(600 - 200 * frame["p"]).round()
    )


def test_a_histogram_of_points_is_in_points():
    frame = scored()
    chart = frame.eval.plot.scores("y", POINTS, bins=10, threshold=500)
    bars = chart.data.filter(series="Positives")
    points = frame.filter(y=1)["points"]
    counts = [points.is_between(*ends, "right").sum() for ends in bars["lower", "upper"].rows()]
    assert bars["count"].to_list() == counts
    assert sum(counts) == len(points)
    assert chart.layer[1].data["threshold"].item() == 500


def test_a_curve_of_points_starts_below_them_all():
    rows = scored().eval.plot.roc("y", ["p", POINTS]).data
    assert rows.unique("series", keep="first", maintain_order=True)["threshold"].to_list() == [
        "inf",
        "-inf",
    ]


def test_a_report_reads_each_model_on_its_own_scale():
    report = scored().eval.report("y", ["p", fe.logits("z")], ci=None)
    plain, logits = report.tables["overall"].drop("model").iter_slices(1)
    assert "ece" in plain
    assert_frame_equal(plain, logits)
    assert "At a logit of 0 or more, the model flags" in report._html()


def test_a_report_of_points_has_no_probabilities():
    report = scored().eval.report("y", POINTS, threshold=500, ci=None)
    assert "brier" not in report.tables["overall"]
    assert "At a score of 500 or less" in report._html()
    assert "at or below the threshold" in report._html()


def test_invalid_answers_and_ignored_rows_are_shown():
    frame = pl.DataFrame({"y": [*"ABCAB", "skip"], "said": ["A", "B", "C", None, "hm", "A"]})
    options = {"prediction": "said", "invalid": "wrong", "ignore": "skip", "average": "macro"}
    cells = frame.eval.plot.confusion("y", **options).data
    assert np.array_equal(cells.filter(predicted="(invalid)")["count"], [1, 1, 0])
    page = frame.eval.report("y", **options)._html()
    assert "1 rows with ignored labels left out: 16.7% of all rows." in page
    assert "2 invalid predictions" in page


def test_a_binary_problem_has_no_column_for_invalid_answers():
    frame = pl.DataFrame({"y": [0, 1, 1], "said": [0, 1, None]})
    chart = frame.eval.plot.confusion("y", prediction="said", invalid="wrong")
    assert "(invalid)" not in chart.to_json()
