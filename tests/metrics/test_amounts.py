"""Metrics of amounts, against sums over the rows in plain NumPy."""

import math
import pickle
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from frames import assert_same, call, predictions, tiny_chunks
from scipy.stats import t as student

import frame_eval as fe

m = fe.metrics
# A name that SQL must quote, and one that an expression also uses for an argument.
LOSS, FEE = 'Loss "€"; --', "score"


def profit(c):
    return c.amounts(LOSS).tp - 5 * c.flagged + c.amounts(FEE).tn


def best_profit(s):
    return profit(s).max()


COUNTS = {
    "cost": m.cost(fp=FEE, fn=LOSS),
    "mixed": m.cost(fp=3, fn=LOSS),
    "caught": m.amount_recall(LOSS),
    "profit": m.from_counts("profit", profit),
    "precision": m.precision,
}
RANKING = {
    "at_k": m.recall_at_k(9, amount=LOSS),
    "at_rate": m.recall_at_alert_rate(0.3, amount=LOSS),
    "best": m.from_sweep("best", best_profit),
}


def loans(rows=150, seed=0):
    """Tied scores, weights that may be 0, and fees of either sign."""
    rng = np.random.default_rng(seed + 1)
    amounts = {LOSS: rng.lognormal(3, 1, rows), FEE: rng.integers(-9, 5, rows)}
    frame = predictions(rows, seed).with_columns(pl.col("p", "q").round(1), s=pl.col("w") * 0.7)
    return frame.hstack(pl.DataFrame(amounts))


def weights(frame, weight=None, prevalence=None):
    y, w = frame["y"].to_numpy() == 1, frame[weight].to_numpy() if weight else np.ones(len(frame))
    if prevalence is None:
        return w
    return w * w.sum() * np.where(y, prevalence / w[y].sum(), (1 - prevalence) / w[~y].sum())


def at(frame, threshold, w):
    y, flagged = frame["y"].to_numpy() == 1, frame["p"].to_numpy() >= threshold
    loss, fee = w * frame[LOSS].to_numpy(), w * frame[FEE].to_numpy()
    return {
        "cost": fee[~y & flagged].sum() + loss[y & ~flagged].sum(),
        "mixed": 3 * w[~y & flagged].sum() + loss[y & ~flagged].sum(),
        "caught": loss[y & flagged].sum() / loss[y].sum(),
        "profit": loss[y & flagged].sum() - 5 * w[flagged].sum() + fee[~y & ~flagged].sum(),
        "precision": w[y & flagged].sum() / w[flagged].sum() if w[flagged].any() else None,
    }


def over_thresholds(frame, w):
    p, at_risk = frame["p"].to_numpy(), w * (frame[LOSS] * frame["y"]).to_numpy()
    cuts = np.unique(p[w > 0])
    in_top = [np.clip((9 - w[p > t].sum()) / w[p == t].sum(), 0, 1) for t in cuts]
    allowed = [t for t in [*cuts, math.inf] if w[p >= t].sum() <= 0.3 * w.sum() + 1e-9]
    return {
        "at_k": np.dot(in_top, [at_risk[p == t].sum() for t in cuts]) / at_risk.sum(),
        "at_rate": at(frame, min(allowed), w)["caught"],
        "best": max(at(frame, t, w)["profit"] for t in cuts),
    }


def by_group(frame, values, **options):
    groups = frame.sort("g").partition_by("g")
    return pl.DataFrame([values(g, weights(g, **options)) for g in groups]).to_dict(as_series=False)


def every_value(frame, w):
    return at(frame, 0.5, w) | over_thresholds(frame, w)


def test_every_way_gives_the_sums(measure, way):
    for weight in [None] if way == "spark" else [None, "s"]:
        found = measure(loans(), "y", "p", metrics=COUNTS | RANKING, by="g", weight=weight)
        assert_same(found, by_group(loans(), every_value, weight=weight))


@pytest.mark.parametrize("weight", [None, "w"])
def test_prevalence_and_counts_in_small_chunks(kind, weight):
    options = {"prevalence": 0.1, "weight": weight and fe.counts(weight)}
    with tiny_chunks():
        found = call(
            loans(), kind, "metrics", "y", "p", metrics=COUNTS | RANKING, by="g", **options
        )
    assert_same(found, by_group(loans(), every_value, weight=weight, prevalence=0.1))


def test_a_lazy_frame_sums_amounts_as_it_streams():
    found = call(loans(), "lazy", "metrics", "y", "p", metrics=COUNTS, by="g", weight="s")
    assert_same(found, by_group(loans(), lambda g, w: at(g, 0.5, w), weight="s"))


@pytest.mark.parametrize("thresholds", [None, [0.25, 0.65]])
def test_the_sweep(duckdb, thresholds):
    frame, options = loans(), {"metrics": COUNTS, "thresholds": thresholds}
    with tiny_chunks():
        local = frame.eval.sweep("y", "p", **options)
    rows = pl.DataFrame([at(frame, t, weights(frame)) for t in local["threshold"]])
    for found in (local, duckdb.call(frame, "sweep", "y", "p", **options)):
        assert_same(found.to_dict(as_series=False), rows.to_dict(as_series=False))


def test_a_money_objective_beside_a_floor_on_cases(ask):
    def best(frame, w):
        cuts = sorted(set(frame["p"]), reverse=True)
        rows = [{"threshold": t, **at(frame, t, w)} for t in cuts]
        row = min((r for r in rows if r["precision"] >= 0.6), key=lambda r: r["mixed"])
        return {"threshold": row["threshold"], f"cost_3_{LOSS}": row["mixed"]}

    options = {"minimize": COUNTS["mixed"], "at_least": {"precision": 0.6}, "by": "g"}
    assert_same(ask(loans(), "choose_threshold", "y", "p", **options), by_group(loans(), best))


def test_flagging_nothing_can_be_cheapest():
    frame = pl.DataFrame({"y": [0, 1, 0, 1], "p": [0.9, 0.6, 0.4, 0.1], "a": [50, 2, 50, 3]})
    best = frame.eval.choose_threshold("y", "p", minimize=m.cost("a", "a"))
    assert best.select("threshold", "cost_a_a").row(0) == (math.inf, 5)
    floor = {m.amount_recall("a"): 0.4}
    best = frame.eval.choose_threshold("y", "p", maximize="precision", at_least=floor)
    assert best.select("threshold", "amount_recall_a").row(0) == (0.6, 0.4)


def test_an_unretrieved_positive_is_money_missed():
    frame = pl.DataFrame({"y": [1, 1, 0], "p": [0.9, None, 0.8], "a": [1, 3, 9]})
    metrics = [m.amount_recall("a"), m.recall_at_k(3, "a"), m.recall_at_alert_rate(1, "a")]
    found = frame.eval.metrics("y", "p", metrics=metrics, missing="unretrieved")
    assert found.row(0)[-3:] == (0.25, 0.25, 0.25)


@pytest.mark.parametrize(
    ("average", "expected"), [(None, [0.25, 1]), ("macro", [0.625]), ("micro", [0.7])]
)
def test_several_classes(duckdb, average, expected):
    frame = pl.DataFrame({"y": list("aab"), "guess": list("abb"), "x": [1, 3, 6]})
    options = {"prediction": "guess", "metrics": {"v": m.amount_recall("x")}, "average": average}
    for found in (
        frame.eval.metrics("y", **options),
        duckdb.call(frame, "metrics", "y", **options),
    ):
        assert found["v"].to_list() == pytest.approx(expected)


def test_an_interval_is_that_of_a_sum_of_the_rows_own_values(duckdb):
    frame, options = loans(3000), {"metrics": {"v": COUNTS["profit"]}, "ci": 0.95}
    y, flagged = pl.col("y") == 1, pl.col("p") >= 0.5
    own = pl.col(LOSS) * (y & flagged) - 5 * flagged + pl.col(FEE) * (~y & ~flagged)
    own = frame.select(own).to_series()
    squares, fourths = (((own - own.mean()) ** power).sum() for power in (2, 4))
    margin = student.ppf(0.975, 2 * squares**2 / fourths) * math.sqrt(squares)
    band = frame.eval.sweep("y", "p", thresholds=[0.5], **options)
    assert band.row(0)[-2:] == pytest.approx((own.sum() - margin, own.sum() + margin))
    local = frame.eval.metrics("y", "p", **options)
    assert local["v_high"].item() - own.sum() == pytest.approx(margin, rel=0.002)
    assert duckdb.call(frame, "metrics", "y", "p", **options).row(0) == pytest.approx(local.row(0))


@pytest.mark.parametrize(("weight", "prevalence"), [(None, None), ("s", None), (None, 0.1)])
def test_the_band_and_the_interval_are_as_wide_as_a_bootstrap(weight, prevalence):
    frame, rng = loans(3000).with_columns(pl.col(LOSS).sqrt()), np.random.default_rng(0)
    metrics = {name: COUNTS[name] for name in ("cost", "mixed", "caught")}
    options = {"metrics": metrics, "ci": 0.9, "weight": weight, "prevalence": prevalence}
    drawn = (frame[rng.integers(0, len(frame), len(frame))] for _ in range(400))
    values = pl.DataFrame([at(rows, 0.5, weights(rows, weight, prevalence)) for rows in drawn])
    expected = [2 * 1.645 * values[name].std() for name in metrics]
    band = frame.eval.sweep("y", "p", thresholds=[0.5], **options)
    for table in (frame.eval.metrics("y", "p", **options), band):
        widths = [(table[f"{name}_high"] - table[f"{name}_low"]).item() for name in metrics]
        assert widths == pytest.approx(expected, rel=0.1)


def test_counted_rows_have_the_intervals_of_the_rows_written_out(duckdb):
    frame, options = loans(), {"metrics": {"v": COUNTS["mixed"], "u": COUNTS["caught"]}, "ci": 0.9}
    repeated, counts = frame[np.repeat(np.arange(len(frame)), frame["w"])], fe.counts("w")
    expected = call(repeated, "polars", "metrics", "y", "p", **options)
    assert_same(call(frame, "polars", "metrics", "y", "p", weight=counts, **options), expected)
    band = call(repeated, "polars", "sweep", "y", "p", **options)
    in_sql = duckdb.call(frame, "sweep", "y", "p", weight=counts, **options)
    assert_same(in_sql.to_dict(as_series=False), band, 1e-3)


def test_the_bootstrap_weighs_amounts_by_its_draws():
    frame, metrics = loans().with_columns(two=2), [m.recall_at_k(9), m.recall_at_k(9, "two")]
    found = frame.eval.metrics("y", "p", metrics=metrics, ci=0.9, resamples=50).row(0)
    assert found[-3:] == pytest.approx(found[-6:-3])


def test_intervals_cover_with_lognormal_amounts_and_100_positives():
    rng, replications, rows = np.random.default_rng(0), 600, 400
    y = rng.random(replications * rows) < 0.25
    flagged = rng.random(len(y)) < np.where(y, 0.7, 0.1)
    columns = {"y": y, "p": flagged * 1.0, "a": rng.lognormal(0, 1, len(y))}
    frame = pl.DataFrame(columns | {"run": np.arange(len(y)) // rows})
    metrics = {"cost": m.cost(0.1, "a"), "caught": m.amount_recall("a")}
    found = frame.eval.metrics("y", "p", metrics=metrics, by="run", ci=0.95)
    for name, truth in {"cost": 3 + 30 * math.exp(0.5), "caught": 0.7}.items():
        assert ((found[f"{name}_low"] < truth) & (truth < found[f"{name}_high"])).mean() > 0.91


def test_models_and_groups_are_compared_in_money(duckdb):
    frame, options = loans(), {"metrics": {"caught": COUNTS["caught"]}}
    w, new = weights(frame), frame.with_columns(p="q")
    diff = at(new, 0.5, w)["caught"] - at(frame, 0.5, w)["caught"]
    paired = frame.eval.compare("y", ["p", "q"], **options)
    assert paired["diff_low"].item() < paired["diff"].item() == pytest.approx(diff)
    levels = frame.eval.compare_groups("y", "p", across="g", **options)
    rests = [frame.filter(pl.col("g") != g) for g in levels["g"]]
    expected = [at(rest, 0.5, weights(rest))["caught"] for rest in rests]
    assert levels["reference_value"].to_list() == pytest.approx(expected)
    for local, in_sql in [
        (paired, duckdb.call(frame, "compare", "y", ["p", "q"], **options)),
        (levels, duckdb.call(frame, "compare_groups", "y", "p", across="g", **options)),
    ]:
        assert_same(in_sql.to_dict(as_series=False), local.to_dict(as_series=False), 1e-6)


def test_a_gate_can_bound_money():
    table = loans().eval.gate("y", "p", at_least={COUNTS["caught"]: 0.1}).table
    assert table["value"].item() == pytest.approx(at(loans(), 0.5, weights(loans()))["caught"])
    assert table["verdict"].item() == "pass"


def test_slices_take_a_share_and_refuse_a_total():
    found = loans().eval.slices("y", "p", over="g", metric=COUNTS["caught"]).sort("slice")
    expected = by_group(loans(), lambda g, w: at(g, 0.5, w))["caught"]
    assert found["value"].to_list() == pytest.approx(expected)
    with pytest.raises(fe.EvalError, match="changes with the number of rows"):
        loans().eval.slices("y", "p", over="g", metric=COUNTS["cost"])


def small(amounts):
    return pl.DataFrame({"y": [1, 1, 1, 0], "p": [0.9, 0.1, 0.2, 0.7], "a": amounts})


@pytest.mark.parametrize(
    "amounts",
    [
        pl.Series([1, None, 3, 2]),
        pl.Series([1, math.nan, 3, 2], dtype=pl.Float32),
        pl.Series([Decimal("1.00"), None, Decimal("3.00"), Decimal("2.50")]),
    ],
    ids=lambda s: str(s.dtype),
)
def test_a_row_with_no_amount_can_be_dropped(duckdb, kind, amounts):
    options = {"metrics": {"v": m.amount_recall("a")}, "missing": "drop"}
    expected = {"n": [3], "n_dropped": [1], "v": [0.25]}
    assert_same(call(small(amounts), kind, "metrics", "y", "p", **options), expected)
    in_sql = duckdb.call(small(amounts), "metrics", "y", "p", **options)
    assert_same(in_sql.to_dict(as_series=False), expected)


def test_no_rows_cost_nothing(kind):
    metrics = {"cost": m.cost("a", "a"), "caught": m.amount_recall("a")}
    found = call(small([1] * 4).clear(), kind, "metrics", "y", "p", metrics=metrics, ci=0.9)
    assert_same(found, {"cost": [0.0], "cost_low": [None], "caught": [None]})


def test_bad_requests_are_refused():
    with pytest.raises(fe.EvalError, match="Unknown column 'b'"):
        small([1] * 4).eval.metrics("y", "p", metrics=m.cost(1, "b"))
    with pytest.raises(fe.EvalError, match="by its column's name, not as Expr"):
        m.amount_recall(pl.col("a"))
    with pytest.raises(fe.EvalError, match="takes no metric with amounts"):
        small([1] * 4).eval.classification_report("y", "p", metrics=m.cost(1, "a"))


def test_an_expression_with_an_amount_pickles():
    expression = pickle.loads(pickle.dumps(pl.col("p").eval.cost("y", fp=1, fn="a")))
    assert small([1, 2, 3, 4]).select(expression).to_dicts() == [{"p_cost_1_a": 6}]
