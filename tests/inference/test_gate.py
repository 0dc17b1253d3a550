"""`gate`: its table, its verdicts and its text."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from frames import KINDS, as_kind, assert_same, columns_of, predictions
from scipy import stats

import frame_eval as fe

DATA = predictions(3000)
LIMITS = {"margin": {"roc_auc": 0.01, "brier": 0.002}, "at_least": {"recall": 0.5}}
COLUMNS = ["model", "metric", "rule", "n", "baseline_value", "value", "limit", "low", "high"]


def gate_on(request, way):
    load = (lambda d: as_kind(d, way)) if way in KINDS else request.getfixturevalue(way).load
    return lambda data, *args, **options: fe.evaluate(load(data)).gate(*args, **options)


@pytest.fixture(params=["lazy", "pandas", "duckdb"])
def gate(request):
    return gate_on(request, request.param)


def answers(**segments):
    """For each segment, its rows where both models are right, only the old, and only the new."""
    outcomes = [(True, True), (True, False), (False, True)]
    rows = [
        (name, *outcome)
        for name, counts in segments.items()
        for outcome, count in zip(outcomes, counts, strict=True)
        for _ in range(count)
    ]
    return pl.DataFrame(rows, ["g", "old", "new"], orient="row")


def test_the_table_holds_the_intervals_of_compare_and_metrics(gate):
    result = gate(DATA, "y", ["p", "q"], baseline="q", by="g", ci=0.9, **LIMITS)
    table = columns_of(result.table)
    assert list(table) == ["g", "grouping_id", *COLUMNS, "verdict"]
    assert table["limit"] == [-0.01, 0.002, 0.5] * 4
    table, shared = pl.DataFrame(table), {"by": fe.rollup("g"), "ci": 0.9}
    compared = DATA.eval.compare("y", ["q", "p"], metrics=["roc_auc", "brier"], **shared)
    expected = compared.rename({"diff_low": "low", "diff_high": "high"})
    expected = expected.select("g", "grouping_id", pl.selectors.by_name(COLUMNS, require_all=False))
    assert_same(columns_of(table.filter(rule="margin")), columns_of(expected))
    own = DATA.eval.recall("y", "p", **shared)
    expected = own.select(value="recall", low="recall_low", high="recall_high")
    assert_same(columns_of(table.filter(rule="at_least")), columns_of(expected))
    assert (result.passed, bool(result), result.raise_if_failed()) == (True, True, None)
    assert str(result).startswith("Gate passed.\npass: p on all rows (n = 3,000): roc_auc is 0.")


def test_spark_gives_the_same_table_and_fails_closed(request):
    gate, limits = gate_on(request, "spark"), {"margin": {"accuracy": 0.2}, "by": "g"}
    found, expected = (
        gate(DATA, "y", ["p", "q"], **limits),
        DATA.eval.gate("y", ["p", "q"], **limits),
    )
    assert_same(columns_of(found.table), columns_of(expected.table))
    assert (found.passed, str(found)) == (True, str(expected))
    assert not gate(DATA.clear(), "y", "p", by="g", at_least={"accuracy": 0.0})


def test_a_worse_challenger_fails_in_each_metrics_own_direction():
    result = DATA.eval.gate("y", ["p", "q"], margin=LIMITS["margin"])
    assert result.table["verdict"].to_list() == ["fail", "fail"]
    with pytest.raises(AssertionError) as raised:
        result.raise_if_failed()
    assert str(raised.value) == str(result)
    assert DATA.eval.gate("y", ["p", "q"], margin={"roc_auc": 0.2, "brier": 0.2})


@pytest.mark.parametrize("lost", [6, 7, 8, 12])
def test_a_segment_fails_by_the_exact_test_after_holms_adjustment(lost):
    data = answers(big=(5000, 40, 60), other=(500, 3, 3), weak=(50, lost, 0), tiny=(0, 2, 0))
    result = data.eval.gate(correct=["old", "new"], margin={"accuracy": 0.02}, by="g")
    is_harmed = 5 * stats.binomtest(0, lost).pvalue < 0.05
    verdicts = ["pass", "pass", "inconclusive", "fail" if is_harmed else "inconclusive", "pass"]
    assert result.table["verdict"].to_list() == verdicts
    assert result.passed != is_harmed
    assert ("fail: new on g = weak" in str(result)) == is_harmed
    assert "tiny" not in str(result)


def test_a_certain_loss_within_the_margin_does_not_fail():
    data = answers(big=(9000, 50, 50), slightly_worse=(1000, 19, 0))
    result = data.eval.gate(correct=["old", "new"], margin={"accuracy": 0.02}, by="g")
    assert result.table["verdict"].to_list() == ["pass", "inconclusive", "pass"]
    assert result


@pytest.mark.parametrize(
    ("right", "verdict"),
    [(880, "pass"), (810, "inconclusive"), (790, "inconclusive"), (720, "fail")],
)
def test_bounds_on_the_only_model(right, verdict):
    data = pl.DataFrame({"ok": np.arange(1000) < right})
    table = data.eval.gate(
        correct="ok", at_least={"accuracy": 0.8}, at_most={"error_rate": 0.2}
    ).table
    assert table.columns == [*COLUMNS, "verdict"]
    assert table.select("model", "baseline_value", "verdict").rows() == [("ok", None, verdict)] * 2
    wilson = stats.binomtest(right, 1000).proportion_ci(method="wilson")
    assert table.select("low", "high").row(0) == pytest.approx(tuple(wilson))


@pytest.mark.parametrize(("rows", "floor"), [(1, 0.95), (5, 0.5), (8, 0.5), (12, 0.3), (20, 0.3)])
def test_a_small_segment_breaks_a_bound_only_where_the_exact_test_agrees(gate, rows, floor):
    data = answers(big=(2000, 0, 0), small=(0, rows, 0))
    result = gate(data, correct="new", at_least={"accuracy": floor}, by="g")
    assert result.passed == (3 * 2 * stats.binom.cdf(0, rows, floor) >= 0.05)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (DATA.clear(), {}),
        (DATA.clear(), {"by": "g"}),
        (DATA.filter(y=0), {"by": "g"}),
        (DATA.filter(y=1), {}),
        (DATA.with_columns(w="y"), {"weight": "w"}),
        (DATA.with_columns(h=1), {"cluster": "h"}),
        (DATA.with_columns(q=float("nan")), {"missing": "drop"}),
    ],
    ids=[
        "no rows",
        "no segments",
        "negatives",
        "positives",
        "weightless",
        "one cluster",
        "no scores",
    ],
)
def test_the_gate_fails_closed(gate, data, options):
    limits = {"margin": {"accuracy": 0.9}, "at_most": {"brier": 0.9}}
    result = gate(data, "y", ["p", "q"], **limits, **options)
    assert not result
    assert columns_of(result.table)["verdict"][-2:] == ["inconclusive"] * 2
    assert str(result).startswith("Gate failed.\ninconclusive: q on all rows")


def test_a_segment_of_one_class_can_fail():
    missed = pl.when(y=1, g="west").then(0.0).otherwise("p")
    data = DATA.with_columns(q=missed, kind=pl.when(y=1).then("g"))
    result = data.eval.gate("y", ["p", "q"], margin={"recall": 0.5}, by="kind")
    assert result.table.filter(verdict="fail")["kind"].to_list() == ["west"]


def test_several_classes(gate):
    data = DATA.with_columns(guess=pl.when(w=0).then(pl.lit("west")).otherwise("g"))
    options = {"prediction": "guess", "at_least": {"recall": 0.8}}
    assert gate(data, "g", average="macro", **options)
    result = gate(data, "g", average=None, **options)
    assert columns_of(result.table)["verdict"] == ["fail", "fail", "pass"]
    assert "recall of class north" in str(result)
    assert not gate(data.filter(g="west"), "g", average="macro", **options)
    assert not gate(data.clear(), "g", average=None, **options)


def test_subtotals_odd_names_and_null_keys(gate):
    data = DATA.with_columns(pl.when(h=1).then("g").alias("^g$"))
    result = gate(data, "y", "p", at_least={"recall": 0.99}, by=fe.cube("^g$", "h"))
    assert columns_of(result.table)["grouping_id"].count(3) == 1
    lines = str(result).splitlines()
    assert lines[1].startswith("fail: p on all rows")
    assert any(line.startswith("fail: p on h = 2 (") for line in lines)
    assert any(line.startswith("fail: p on ^g$ = null, h = 2 (") for line in lines)
    assert (len(lines), lines[-1]) == (12, "1 more in .table.")


def test_pandas_keeps_its_keys():
    frame = as_kind(DATA, "pandas").astype({"g": "category", "y": "Int64"}).rename(columns={"h": 7})
    table = frame.eval.gate("y", ["q", "p"], by=["g", 7], **LIMITS).table
    assert list(table.columns) == ["g", 7, "grouping_id", *COLUMNS, "verdict"]
    assert isinstance(table["g"].dtype, pd.CategoricalDtype)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs margin, at_least or at_most"),
        ({"margin": {}}, "needs margin, at_least or at_most"),
        ({"margin": 0.01}, "maps metrics to numbers"),
        ({"margin": {"auroc": 0.01}}, "Did you mean 'roc_auc'"),
        ({"margin": {"roc_auc": -0.01}}, r"margin of roc_auc must be a number in \[0"),
        ({"margin": {"roc_auc": 2}}, r"margin of roc_auc must be a number in \[0, 1\], not 2"),
        ({"margin": {"roc_auc": float("nan")}}, "must be a number"),
        ({"at_least": {"recall": 80}}, r"must be a number in \[0, 1\]"),
        ({"margin": {"alert_rate": 0.01}}, "no better or worse direction"),
        ({"margin": {"ece": 0.01}}, "no interval"),
        ({"at_most": {"mce": 0.1}}, "no interval"),
        ({**LIMITS, "baseline": "r"}, "Unknown baseline"),
        ({**LIMITS, "score": "p"}, "two or more models"),
        ({**LIMITS, "ci": 95}, "ci must be"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(fe.EvalError, match=message):
        DATA.lazy().eval.gate("y", **{"score": ["p", "q"], **options})


def test_a_group_by_is_refused():
    with pytest.raises(fe.EvalError, match="with by="):
        DATA.group_by("g").eval.gate("y", ["p", "q"], **LIMITS)
