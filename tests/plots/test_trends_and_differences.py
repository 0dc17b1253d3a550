"""Time keeps its order, and differences are drawn as they were tested."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from frames import as_kind
from sklearn import metrics as sk

import frame_eval as fe

pytest.importorskip("altair", reason="needs the plot extra")

MONDAY = datetime.date(2024, 1, 1)


def twelve_weeks():
    """`q` is as good as `p`, but for the last week, when it is noise."""
    rng = np.random.default_rng(0)
    day, y = rng.integers(0, 84, 2400), rng.integers(0, 2, 2400)
    p = rng.normal(2 * y)
    frame = pl.DataFrame({"y": y, "p": p, "q": np.where(day < 77, p, rng.normal(size=2400))})
    return frame.with_columns(
        date=pl.lit(MONDAY) + pl.duration(days=pl.Series(day)),
        week=pl.Series(day // 7),
        g=pl.Series(rng.choice(list("abcde"), 2400)),
    )


DF = twelve_weeks()


def auc(rows, score="q"):
    return sk.roc_auc_score(rows["y"], rows[score])


def order(chart):
    return chart.layer[-1].encoding.y.to_dict(validate=False)["scale"]["domain"]


@pytest.mark.parametrize("kind", ["lazy", "pandas"])
def test_trend_rounds_dates_and_rings_the_period_that_differs(kind):
    frame = as_kind(DF.with_columns(pl.col("date").cast(pl.Datetime)), kind)
    rows = frame.eval.plot.trend("y", "q", time="date", reference=["2024-01-03", "2024-01-14"]).data
    assert rows["when"].to_list() == [str(MONDAY + datetime.timedelta(weeks=k)) for k in range(12)]
    np.testing.assert_allclose(rows["value"], [auc(DF.filter(week=k)) for k in range(12)], 1e-6)
    assert rows.select(pl.col("value").is_between("low", "high").all()).item()
    assert rows["differs"].to_list() == [None] * 2 + [False] * 9 + [True]
    assert rows["reference_value"][-1] == pytest.approx(auc(DF.filter(pl.col("week") < 2)))


def test_trend_gives_many_groups_a_panel_each_and_their_own_reference():
    chart = DF.eval.plot.trend("y", ["p", "q"], time="week", by=fe.rollup("g"), reference=0)
    assert [panel.title.text for panel in chart.concat] == [[g] for g in [*"abcde", "All"]]
    for panel, part in ((chart.concat[1], DF.filter(g="b")), (chart.concat[-1], DF)):
        last = panel.data.filter(series="q").row(-1, named=True)
        expected = auc(part.filter(week=11)), auc(part.filter(week=0))
        assert (last["value"], last["reference_value"]) == pytest.approx(expected)


def test_trend_refuses_what_it_cannot_place():
    with pytest.raises(fe.EvalError, match="No week holds the reference '1999-01-01'"):
        DF.eval.plot.trend("y", "q", time="date", reference=datetime.date(1999, 1, 1))
    with pytest.raises(fe.EvalError, match="reference must be a date"):
        DF.eval.plot.trend("y", "q", time="date", reference=3)
    with pytest.raises(fe.EvalError, match="on the frame, with by="):
        DF.group_by("g").eval.plot.trend("y", "q", time="date")


def test_compare_draws_each_groups_difference_from_the_baseline():
    chart = DF.eval.plot.compare("y", ["q", "p"], baseline="p", by="week")
    assert chart.title.text == "Difference from p"
    last = DF.filter(week=11)
    np.testing.assert_allclose(chart.data["value"], [0] * 11 + [auc(last) - auc(last, "p")], 1e-6)
    assert chart.data["hollow"].to_list() == [True] * 11 + [False]
    assert chart.layer[0].data["value"].to_list() == [0]


def test_compare_groups_draws_each_level_against_the_rest_with_the_tables_interval():
    options = {"across": "g", "metrics": "roc_auc", "ci": 0.8}
    rows = DF.eval.plot.compare_groups("y", "q", **options).data
    expected = [auc(DF.filter(g=g)) - auc(DF.filter(pl.col("g") != g)) for g in rows["segment"]]
    np.testing.assert_allclose(rows["value"], expected, 1e-6)
    table = DF.eval.compare_groups("y", "q", **options)
    np.testing.assert_allclose(rows.select("low", "high"), table["diff_low", "diff_high"], 1e-6)


@pytest.mark.parametrize(("name", "score"), [("metrics", "q"), ("compare", ["p", "q"])])
def test_a_tiny_segment_comes_last_and_does_not_set_the_axis(name, score):
    tiny = DF.head(10).with_columns(
        g=pl.lit("A tiny one"), p=-1.0 * pl.col("y"), q=1.0 * pl.col("y")
    )
    chart = getattr(pl.concat([DF, tiny]).eval.plot, name)("y", score, by="g")
    assert order(chart)[-1] == "A tiny one"
    low, high = chart.layer[-1].encoding.x["scale"]["domain"]
    others = chart.data.filter(pl.col("segment") != "A tiny one")
    assert low <= others["low"].min() < others["high"].max() <= high < chart.data["value"].max()


@pytest.mark.parametrize("kind", ["lazy", "pandas"])
def test_drift_draws_the_tables_psi_and_floor(kind):
    options = {"across": "week", "reference": [0, 1], "bins": 5}
    rows = as_kind(DF, kind).eval.plot.drift(["p", "q"], **options).data
    table = DF.eval.drift(["p", "q"], **options)
    assert rows["level", "series"].rows() == [(str(w), m) for w, m in table["week", "model"].rows()]
    np.testing.assert_allclose(rows["psi", "psi_floor"], table["psi", "psi_floor"], 1e-6)
    assert rows.filter("differs")["level", "series"].rows() == [("11", "q")]


def test_drift_and_compare_groups_are_drawn_with_the_tests_that_were_asked_for():
    days = DF.with_columns(day=pl.int_range(2400) // 20)
    options = {"across": "week", "reference": [0, 1], "cluster": "day"}
    drawn, table = days.eval.plot.drift("q", **options).data, days.eval.drift("q", **options)
    np.testing.assert_allclose(drawn["p_adjusted"], table["p_adjusted"], 1e-6)
    unclustered = days.eval.drift("q", across="week", reference=[0, 1])
    assert not np.allclose(table["p_value"], unclustered["p_value"])

    chart = DF.eval.plot.compare_groups("y", "q", across="week", pooled=False)
    weeks = [DF.filter(week=k) for k in range(12)]
    values, rows = list(map(auc, weeks)), np.array(list(map(len, weeks)))
    others = [np.average(values, weights=rows * (np.arange(12) != k)) for k in range(12)]
    np.testing.assert_allclose(chart.data["other"], others, 1e-6)
    assert chart.title.text == "Difference from the mean of the other levels, by week"


def test_dropped_rows_are_counted_once_over_levels_and_for_the_model_that_lost_them():
    holes = DF.with_columns(q=pl.when(pl.int_range(2400) >= 600).then("q"))
    chart = holes.eval.plot.drift(["p", "q"], across="week", reference=0, missing="drop")
    said = " ".join(chart.title.subtitle)
    assert "600 rows with missing values left out for “q”: 25.0% of all rows." in said


def test_the_parts_of_a_change_stack_up_to_it():
    chart = DF.eval.plot.explain_change("y", ["p", "q"], across="week", reference=0, over="g")
    panel = chart.concat[1]
    expected = [auc(DF.filter(week=k)) - auc(DF.filter(week=0)) for k in range(1, 12)]
    stacked = panel.data.group_by("level", maintain_order=True).agg(pl.sum("change"))
    np.testing.assert_allclose(stacked["change"], expected, atol=1e-6)
    np.testing.assert_allclose(panel.layer[1].data["change"], expected, atol=1e-6)


def test_right_and_wrong_and_means_over_units_are_drawn():
    frame = DF.with_columns(right=(pl.col("q") > 1) == (pl.col("y") == 1))
    rows = frame.eval.plot.metrics(correct="right", per="g").data
    assert rows["value"].item() == pytest.approx(
        frame.group_by("g").agg(pl.mean("right"))["right"].mean()
    )


def test_duckdb_draws_trends_and_differences_like_polars(tmp_path):
    duckdb = pytest.importorskip("duckdb", reason="needs the duckdb extra")
    DF.write_parquet(tmp_path / "rows.parquet")
    with duckdb.connect() as connection:
        relation = connection.read_parquet(str(tmp_path / "rows.parquet"))
        found = fe.evaluate(relation).plot.trend("y", "q", time="week", reference=0).data
    expected = DF.eval.plot.trend("y", "q", time="week", reference=0).data
    assert found["differs"].equals(expected["differs"])
    np.testing.assert_allclose(found["value", "low"], expected["value", "low"], 1e-6)


@pytest.mark.parametrize(
    "key",
    [
        pl.col("week"),
        pl.col("date").dt.truncate("1w"),
        pl.col("date").dt.strftime("%G-W%V"),
        pl.col("g").cast(pl.Enum(list("abcde"))),
    ],
)
def test_metrics_keeps_the_order_of_time_and_of_ordered_keys(key):
    keys = DF.select(key).to_series().unique().sort()
    assert order(DF.eval.plot.metrics("y", "q", by=key)) == [str(value) for value in keys]


def test_pandas_categories_keep_their_order_only_if_it_was_declared():
    frame = as_kind(DF.drop("date"), "pandas")
    best_first = sorted("abcde", key=lambda g: -auc(DF.filter(g=g)))
    plain = frame.astype({"g": "category"})
    assert order(plain.eval.plot.metrics("y", "q", by="g")) == best_first != list("abcde")
    declared = frame.astype({"g": pd.CategoricalDtype(list("abcde"), ordered=True)})
    assert order(declared.eval.plot.metrics("y", "q", by="g")) == list("abcde")
    cut = frame.eval.plot.metrics("y", "q", by=pd.cut(frame["week"], [-1, 2, 10, 11]))
    assert order(cut) == ["(-1, 2]", "(2, 10]", "(10, 11]"]
