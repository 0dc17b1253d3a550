"""`summarize` against decimal arithmetic and counting by hand."""

import math
from collections import Counter
from decimal import ROUND_HALF_UP, Decimal, localcontext

import numpy as np
import polars as pl
import pytest
from frames import ROOT, as_kind, call, columns_of, predictions, tiny_chunks
from samples import awkward_probabilities
from scipy.special import expit
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

import frame_eval as fe

OUTCOMES = fe.outcomes("n_pos", "n_neg")
DATA = predictions().with_columns(y=pl.when(pl.int_range(400) % 7 > 0).then("y"))

FORMAT_1_ROWS = pl.DataFrame(
    {
        "day": ["mon"] * 6 + ["tue"] * 4,
        "y": [1, 1, 0, 1, 0, 0, None, 1, 0, None],
        "p": [1.0, 0.998731, 0.3125, 0.3125, 0.001274, 0.0, 1 - 1.234e-9, 0.6875, 4.567e-12, 1e-30],
    }
)


def by_decimals(p, digits=3):
    with localcontext(prec=400):
        exact = Decimal(p)
        tail = min(exact, 1 - exact)
        decimals = min(digits - 1 - tail.adjusted(), 22) if tail else 0
        return float(exact.quantize(Decimal(10) ** -decimals, ROUND_HALF_UP))


def by_hand(rows):
    """From (keys, score, label) for each case."""
    counts = Counter(rows)
    cells = sorted({(keys, -score) for keys, score, _ in counts})
    return [
        (*keys, -s, sum(n := [counts[keys, -s, y] for y in (1, 0, None)]), *n[:2])
        for keys, s in cells
    ]


def rows_of(columns):
    return list(zip(*columns.values(), strict=True))


@pytest.mark.filterwarnings("ignore:Rounding to")
@pytest.mark.parametrize("digits", [1, 3, 6])
def test_rounding(kind, digits):
    p = awkward_probabilities()
    data = {"row": range(len(p)), "p": p}
    found = call(data, kind, "summarize", None, "p", by="row", digits=digits)["score"]
    assert found == [by_decimals(value, digits) for value in p]
    again = call(data | {"p": found}, kind, "summarize", None, "p", by="row", digits=digits)
    assert again["score"] == found


def test_halves_go_up_and_float32_lands_on_the_same_scores(kind):
    data = pl.DataFrame({"p": [0.7, 0.6875, 0.3125, 0.001]}, {"p": pl.Float32})
    assert call(data, kind, "summarize", None, "p")["score"] == [0.7, 0.688, 0.313, 0.001]


def test_counts_for_models_and_subtotals(ask):
    found = ask(DATA, "summarize", "y", ["p", "q"], by=fe.rollup("g"))
    cases = [
        ((*key, model), by_decimals(row[model]), row["y"])
        for row in DATA.to_dicts()
        for model in "pq"
        for key in ((row["g"], 0), ("~", 1))
    ]
    assert list(found) == ["g", "grouping_id", "model", "score", "n", "n_pos", "n_neg"]
    assert rows_of(found | {"g": [g or "~" for g in found["g"]]}) == by_hand(cases)


def test_counted_rows_nan_labels_and_dropped_scores(kind, duckdb):
    data = DATA.with_columns(
        pl.col("y").cast(pl.Float64).fill_null(math.nan), pl.when(pl.col("q") < 0.8).then("p")
    )
    kept = DATA.filter(pl.col("q") < 0.8).select("p", "y", "w").rows()
    for weight in (None, fe.counts("w")):
        cases = [((), by_decimals(p), y) for p, y, w in kept for _ in range(w if weight else 1)]
        arguments, options = ("summarize", "y", "p"), {"weight": weight, "missing": "drop"}
        with tiny_chunks(64):
            assert rows_of(call(data, kind, *arguments, **options)) == by_hand(cases)
        assert duckdb.call(data, *arguments, **options).rows() == by_hand(cases)


def test_logits_and_exact_scores(kind, duckdb):
    z = [math.inf, 1e300, 2.346, -0.0, -1.234, -math.inf]
    data = pl.DataFrame({"y": ["no", "yes", None, "no", "no", "no"], "z": z, "p": [0.1234] * 6})
    for score, digits, expected in [
        (fe.logits("z"), 3, [math.inf, 1e300, 2.35, 0.0, -1.23, -math.inf]),
        ([fe.logits("z"), "p"], 2, [math.inf, 1e300, 2.3, 0.0, -1.2, -math.inf, 0.12]),
        (fe.lower_is_positive("z"), None, z),
    ]:
        options = {"pos_label": "yes", "digits": digits}
        assert call(data, kind, "summarize", "y", score, **options)["score"] == expected
        assert duckdb.call(data, "summarize", "y", score, **options)["score"].to_list() == expected


def test_each_class_against_the_rest(kind, duckdb):
    data = DATA.with_columns(
        r=1 - pl.col("p"), other=pl.when(pl.col("w") > 0).then(pl.col("h") - 1)
    )
    data = data.with_columns(both=pl.concat_list("r", "p"))
    single = [
        ((k,), by_decimals(scores[k]), None if y is None else int(y == k))
        for scores, y in data.select("both", "y").rows()
        for k in (0, 1)
    ]
    multi = [
        ((k,), by_decimals(row[score]), row[label])
        for row in data.to_dicts()
        for k, score, label in (("a", "p", "y"), ("b", "q", "other"))
    ]
    for label, score, options, cases in [
        ("y", {0: "r", 1: "p"}, {}, single),
        ("y", "both", {"classes": [0, 1]}, single),
        (None, {0: "r", 1: "p"}, {}, [(k, p, None) for k, p, _ in single]),
        ({"a": "y", "b": "other"}, {"a": "p", "b": "q"}, {}, multi),
    ]:
        assert rows_of(call(data, kind, "summarize", label, score, **options)) == by_hand(cases)
        assert duckdb.call(data, "summarize", label, score, **options).rows() == by_hand(cases)


def test_a_softmax_is_stored_as_each_classs_log_odds(kind):
    data = {"y": ["a"], "a": [2.0], "b": [1.0], "c": [0.0]}
    found = call(data, kind, "summarize", "y", fe.logits({k: k for k in "abc"}))
    odds = [math.exp(z) / (math.exp(2) + math.e + 1 - math.exp(z)) for z in (2, 1, 0)]
    assert found["score"] == [round(math.log(value), 2) for value in odds]


def test_batches_merge_by_concatenation():
    batches = pl.concat(part.eval.summarize("y", "p", by="g") for part in DATA.iter_slices(70))
    merged = batches.group_by("g", "score").sum().sort("g", "score", descending=[False, True])
    assert merged.equals(DATA.eval.summarize("y", "p", by="g"))


@pytest.mark.parametrize(("shift", "sharpness"), [(0, 1), (-7, 1), (0, 5)])
def test_metrics_stay_close_to_those_of_the_rows(shift, sharpness):
    rng = np.random.default_rng(0)
    z = rng.normal(shift, 1.5, 200_000)
    y, p = rng.random(len(z)) < expit(z), expit(sharpness * z)
    summary = pl.DataFrame({"y": y, "p": p}).eval.summarize("y", "p")
    found = summary.eval.metrics(
        OUTCOMES, "score", metrics=["auc", "average_precision", "log_loss"]
    )
    auc, ap, loss = found.row(0)[2:]
    assert auc == pytest.approx(roc_auc_score(y, p), abs=5e-5)
    assert ap == pytest.approx(average_precision_score(y, p), abs=1e-3)
    assert loss == pytest.approx(log_loss(y, p), abs=1e-5)


def test_merged_scores_warn_and_true_ties_do_not(kind):
    narrow = {"p": np.linspace(0.5, 0.51, 500)}
    with pytest.warns(fe.EvalWarning, match="merges different scores in up to 9.3%"):
        call(narrow, kind, "summarize", None, "p")
    assert len(call(narrow, kind, "summarize", None, "p", digits=5)["n"]) == 500
    assert call({"p": [0.12345, 0.54321] * 50}, kind, "summarize", None, "p")["n"] == [50, 50]


@pytest.mark.parametrize(
    ("label", "score", "options", "message"),
    [
        ("y", "w", {}, "runs from 0.* to 3.*digits=None"),
        ("y", fe.lower_is_positive("p"), {}, "digits=None"),
        ("y", "p", {"weight": "w"}, "sampling weights"),
        (fe.soft("q"), "p", {}, "fe.soft"),
        ("y", "p", {"digits": 0}, "digits must be"),
        ("y", "p", {"missing": "unretrieved"}, "summarize takes missing"),
        ("w", "p", {}, "holds labels such as"),
        ("h", "y", {"pos_label": 2}, "missing .* in 58 row"),
    ],
)
def test_refusals(kind, label, score, options, message):
    with pytest.raises(fe.EvalError, match=message):
        call(DATA, kind, "summarize", label, score, **options)


def test_a_summary_read_without_its_counts_warns(ask):
    summary = DATA.eval.summarize("y", "p")
    for weight in (None, "n"):
        with pytest.warns(fe.EvalWarning, match="looks like a summary"):
            ask(summary, "metrics", None, "score", weight=weight)


def test_a_summarys_total_in_place_of_its_negatives_warns(ask):
    summary = DATA.eval.summarize("y", "p")
    with pytest.warns(fe.EvalWarning, match='Pass "n_neg"'):
        ask(summary, "roc_auc", fe.outcomes("n_pos", "n"), "score")


def test_a_summarys_null_score_is_refused_with_its_causes(kind):
    summary = {"score": [0.2, None], "n_pos": [1, 0], "n_neg": [1, 5]}
    with pytest.raises(fe.EvalError, match="a bad score or a third label"):
        call(summary, kind, "roc_auc", fe.outcomes("n_pos", "n_neg"), "score")


def test_the_warning_comes_before_the_error_that_it_explains():
    summary = DATA.eval.summarize("y", pl.col("p").round(1))
    with pytest.warns(fe.EvalWarning, match="fe.outcomes"), pytest.raises(fe.EvalError):
        summary.eval.roc_auc("n_pos", "score")


def test_pooling_a_summarys_models_warns(kind):
    summary = DATA.eval.summarize("y", ["p", "q"])
    with pytest.warns(fe.EvalWarning, match="once for each 'model'"):
        call(summary, kind, "roc_auc", OUTCOMES, "score")
    assert call(summary, kind, "roc_auc", OUTCOMES, "score", by="model")["n"] == [342, 342]
    if kind != "lazy":
        assert call(summary.filter(model="p"), kind, "roc_auc", OUTCOMES, "score")["n"] == [342]


def test_refusals_name_summarize_only_where_it_helps(duckdb):
    rows = fe.evaluate(duckdb.load(DATA))
    with pytest.raises(fe.EvalError, match=r"call summarize.*fe\.outcomes"):
        rows.fit_calibration("y", "p")
    with pytest.raises(fe.EvalError, match=r"call summarize.*fe\.counts"):
        rows.drift("p", across="g", reference="west")
    with pytest.raises(fe.EvalError, match="does not run on") as refusal:
        rows.fit_calibration("y", "p", weight="w")
    assert "summarize" not in str(refusal.value)


@pytest.mark.filterwarnings("ignore:Rounding to")
@pytest.mark.parametrize("read", [pl.read_csv, pl.read_parquet], ids=["csv", "parquet"])
def test_format_1_is_still_written_and_read(read, request):
    """The files are what users have stored. Never regenerate them."""
    stored = read(ROOT / f"tests/data/summary_format_1.{request.node.callspec.id}")
    assert FORMAT_1_ROWS.eval.summarize("y", "p", by="day").equals(stored)
    labelled = FORMAT_1_ROWS.drop_nulls()
    expected = roc_auc_score(labelled["y"], list(map(by_decimals, labelled["p"])))
    assert stored.eval.roc_auc(OUTCOMES, "score")["roc_auc"].item() == pytest.approx(expected)


def test_ten_billion_rows():
    """Counts are never written out, which would not fit in memory."""
    small = predictions(4000).eval.summarize("y", "p", by="g", digits=2)
    large = small.with_columns(pl.col("n", "n_pos", "n_neg") * 2_500_000)
    ours, theirs = (s.eval.roc_auc(OUTCOMES, "score", ci=0.95).row(0) for s in (large, small))
    assert ours[0] == 10**10
    assert ours[2] == pytest.approx(theirs[2])
    assert (theirs[4] - theirs[3]) / (ours[4] - ours[3]) == pytest.approx(2_500_000**0.5, rel=0.01)
    for column, run in {
        "precision": lambda s: s.pr(OUTCOMES, "score", ci=0.95),
        "threshold": lambda s: s.choose_threshold(OUTCOMES, "score", maximize="f1"),
        "ks": lambda s: s.drift("score", weight=fe.counts("n"), across="g", reference="west"),
    }.items():
        assert run(large.eval)[column].to_list() == pytest.approx(run(small.eval)[column].to_list())


@pytest.mark.parametrize("by", [None, "h"])
def test_an_empty_frame(kind, by):
    found = columns_of(as_kind(DATA.clear(), kind).eval.summarize("y", "p", by=by))
    assert found["score"] == found["n"] == []
