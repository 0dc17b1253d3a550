"""`per=`: means over units, against a summary by unit and SciPy's t."""

import json

import numpy as np
import polars as pl
import pytest
from databases import check
from frames import KINDS, assert_same, call, predictions, shared_file
from samples import CLASSES, MULTILABEL, long, several
from scipy import stats

import frame_eval as fe

METRICS = ["ap", "precision", "tp"]


def with_units(frame, units=7):
    """The first unit is a single row, so some metrics are undefined on it."""
    row = pl.int_range(pl.len())
    return frame.with_columns(u=pl.when(row > 0).then(row * 7919 % 101 % units).otherwise(-1))


def binary():
    holes = pl.when(pl.col("u") != 3, pl.int_range(pl.len()) % 9 > 0).then("q")
    return with_units(predictions(240)).with_columns(pl.col("p").round(1), holes=holes)


CALLS = {
    "binary": (binary, "y", "p", {}),
    "models and weights": (binary, "y", ["p", "holes"], {"weight": "w", "missing": "drop"}),
    "counts": (binary, "y", "p", {"weight": fe.counts("w"), "threshold": 0.3}),
    "macro": (several, "animal", CLASSES, {}),
    "a row per class": (several, "animal", CLASSES, {"average": None}),
    "multilabel": (several, MULTILABEL, CLASSES, {"average": "micro"}),
    "predicted": (
        several,
        "animal",
        None,
        {"prediction": "guess", "average": "macro", "metrics": ["f1", "mcc"]},
    ),
    "long": (long, "y", "p", {"class_col": "kind"}),
    "long, per class": (long, "y", "p", {"class_col": "kind", "average": None}),
}


def arguments(name):
    data, label, score, options = CALLS[name]
    return with_units(data()), label, score, {"metrics": METRICS, **options}


@pytest.mark.parametrize("name", CALLS)
def test_it_sums_up_a_summary_by_unit(name, kind):
    data, label, score, options = arguments(name)
    found = call(data, kind, "metrics", label, score, by=fe.rollup("g"), per="u", **options)
    units = data.eval.metrics(label, score, by=[fe.rollup("g"), "u"], **options).filter(
        pl.col("n") > 0
    )
    keys = [key for key in ("g", "model", "class_label") if key in found]
    expected = units.group_by(keys).agg(
        pl.col(options["metrics"]).mean(),
        pl.col(options["metrics"]).std().name.suffix("_sd"),
        pl.col(options["metrics"]).count().name.suffix("_n"),
        n=pl.col("n").sum(),
        n_units=pl.len(),
    )
    rows = pl.DataFrame({key: found[key] for key in keys})
    expected = rows.join(expected, keys, "left", nulls_equal=True, maintain_order="left")
    assert_same(found, expected.with_columns(pl.col("^n$|^n_units$|^.*_n$").fill_null(0)).to_dict())


def test_the_columns():
    found = binary().eval.average_precision("y", "p", by="g", per="u", ci=0.95)
    ends = ["", "_sd", "_n", "_low", "_high"]
    assert found.columns == ["g", "n", "n_pos", "n_units", *(f"average_precision{e}" for e in ends)]


def test_the_interval_is_students():
    values = binary().eval.roc_auc("y", "p", by="u")["roc_auc"].drop_nulls()
    found = binary().eval.roc_auc("y", "p", per="u", ci=0.9)
    expected = stats.ttest_1samp(values, 0).confidence_interval(0.9)
    assert found.select("roc_auc_low", "roc_auc_high").row(0) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("metric", ["ap", "precision", "ece", "mrr"])
def test_compare_pairs_the_units_where_both_are_defined(metric, kind):
    data, options = binary(), {"metrics": metric, "threshold": 0.85}
    old, new = (data.eval.metrics("y", m, by="u", **options)[metric].to_numpy() for m in "pq")
    both = ~np.isnan(old + new)
    test = stats.ttest_rel(new[both], old[both])
    found = call(data, kind, "compare", "y", ["p", "q"], per="u", **options)
    expected = {
        "baseline_value": old[both].mean(),
        "value": new[both].mean(),
        "diff": (new - old)[both].mean(),
        "diff_low": test.confidence_interval().low,
        "diff_high": test.confidence_interval().high,
        "p_value": test.pvalue,
        "method": "t",
    }
    assert_same(found, {name: [value] for name, value in expected.items()})


@pytest.mark.parametrize("reference", [None, "west"])
def test_compare_groups_is_welchs_test(reference, kind):
    data, options = binary(), {"across": "g", "reference": reference, "metrics": "ap", "per": "u"}
    found = call(data, kind, "compare_groups", "y", "p", **options)
    other = pl.col("g") != "north" if reference is None else pl.col("g") == reference
    own, rest = (
        data.filter(rows).eval.metrics("y", "p", by="u", metrics="ap")["ap"].drop_nulls()
        for rows in (pl.col("g") == "north", other)
    )
    test = stats.ttest_ind(own, rest, equal_var=False)
    expected = {
        "value": own.mean(),
        "reference_value": rest.mean(),
        "diff_low": test.confidence_interval().low,
        "diff_high": test.confidence_interval().high,
        "p_value": test.pvalue,
        "ratio": own.mean() / rest.mean(),
        "method": "t",
    }
    assert {name: found[name][0] for name in expected} == pytest.approx(expected)
    # Fieller's: a ratio at either end would just be rejected.
    for end in (found["ratio_low"][0], found["ratio_high"][0]):
        t = stats.ttest_ind(own, rest * end, equal_var=False).statistic
        assert abs(t) == pytest.approx(stats.t.ppf(0.975, test.df))


@pytest.mark.parametrize("reference", [None, "a"])
def test_compare_groups_on_duckdb(duckdb, reference):
    options = {"across": "g", "reference": reference, "metrics": "ap", "per": "u", "average": None}
    data = with_units(several(), 4)
    check(duckdb, data, "compare_groups", "animal", CLASSES, tolerance=1e-5, **options)


@pytest.mark.parametrize("ask", [*KINDS, "duckdb"], indirect=True)
def test_too_little_to_tell_is_null(ask):
    data = pl.DataFrame(
        {"g": list("aaabbc"), "u": [1, 2, 3, 1, 1, 1], "y": [1, 1, 1, 1, 0, 0], "p": 0.9}
    )
    found = ask(data, "metrics", "y", "p", metrics=["brier", "ap"], by="g", per="u", ci=0.95)
    assert found["brier_sd"] == [0, None, None]
    assert found["brier_low"] == [None] * 3
    assert (found["ap"], found["ap_n"], found["n_units"]) == ([1, 0.5, None], [3, 1, 0], [3, 1, 1])


def test_no_rows_and_equal_models(kind):
    assert call(binary().clear(), kind, "f1", "y", "p", per="u")["n_units"] == [0]
    data = binary().with_columns(same="p")
    found = call(data, kind, "compare", "y", ["p", "same"], metrics="ap", per="u")
    assert (found["diff"], found["diff_low"], found["p_value"]) == ([0], [None], [1])


def test_each_unit_takes_the_threshold_of_its_group():
    data = binary()
    table = data.eval.choose_threshold("y", "p", by="g", maximize="f1")
    joined = data.join(table.select("g", "threshold"), "g")
    expected = joined.eval.f1("y", "p", by="g", per="u", threshold="threshold")
    assert_same(
        data.eval.f1("y", "p", by="g", per="u", threshold=table).to_dict(), expected.to_dict()
    )


@pytest.mark.parametrize("name", CALLS)
def test_duckdb_agrees(duckdb, name):
    data, label, score, options = arguments(name)
    options |= {"by": fe.rollup("g"), "per": "u", "ci": 0.9}
    check(duckdb, data, "metrics", label, score, tolerance=1e-6, **options)


def test_compare_on_each_engine(engine):
    options = {"by": "g", "per": "u", "metrics": "ap", "missing": "unretrieved"}
    check(engine, binary(), "compare", "y", ["p", "holes"], tolerance=1e-5, **options)


def test_yardsticks_ten_folds_give_the_mean_of_the_published_values():
    lines = shared_file("published.jsonl").read_text(encoding="utf-8").splitlines()
    (case,) = (json.loads(line) for line in lines if "Fold10" in line)
    arguments = {**case["args"], "by": None, "per": "Resample"}
    found = pl.read_csv(shared_file(f"data/{case['file']}")).eval.metrics(**arguments)
    published = pl.DataFrame([row[1:3] for row in case["values"]], ["name", "value"], orient="row")
    means = published.group_by("name").agg(pl.mean("value"), pl.len()).filter(len=10)
    assert means.height > 10
    assert_same(found.to_dict(), {name: [mean] for name, mean, _ in means.rows()}, 5e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"per": "holes"}, "'holes' is missing"),
        ({"per": "nothing"}, "nothing"),
        ({"per": ["u", "g"]}, "per"),
        ({"per": "u", "cluster": "g", "ci": 0.95}, "Drop cluster"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(fe.EvalError, match=message):
        binary().eval.roc_auc("y", "p", **options)
