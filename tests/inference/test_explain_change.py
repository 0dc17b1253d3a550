"""The parts of a metric's change."""

import numpy as np
import polars as pl
import pytest
from frames import assert_same, call, columns_of, predictions, tiny_chunks
from sklearn import metrics as sk

import frame_eval as fe

FRAME = predictions(900).with_columns(
    month=pl.int_range(pl.len()) % 4, c=(pl.col("q") * 2.99).cast(pl.Int64)
)
# Month 2 lacks a segment, and month 3 has a new one, whose key is null.
FRAME = FRAME.filter((pl.col("month") != 2) | (pl.col("g") != "west")).with_columns(
    g=pl.when((pl.col("month") != 3) | (pl.col("q") < 0.6)).then("g"), rest=1 - pl.col("p")
)
OPTIONS = {"across": "month", "reference": 0, "over": "g"}
PEERS = {
    "roc_auc": sk.roc_auc_score,
    "average_precision": sk.average_precision_score,
    "log_loss": sk.log_loss,
    "f1": lambda y, p, **weights: sk.f1_score(y, p >= 0.5, **weights),
}


def by_hand(frame, peer, over=("g",), reference=(0,), weight=None):
    frame = frame.with_columns(
        w=pl.col(weight) if weight else 1.0, segment=pl.struct(over).rank("dense")
    ).filter(pl.col("w") > 0)
    before, rows = frame.filter(pl.col("month").is_in(reference)), []

    def measure(part):
        return peer(*part.select("y", "p").to_numpy().T, sample_weight=part["w"].to_numpy())

    def at_mix(part, other):
        shares = other.group_by("segment").agg(share=pl.col("w").sum())
        weights = pl.col("w") / pl.col("w").sum().over("segment") * pl.col("share")
        return measure(part.join(shares, on="segment").with_columns(w=weights))

    for month in sorted(set(frame["month"]) - set(reference)):
        now = frame.filter(month=month)
        sides = [a.join(b, on="segment", how="semi") for a, b in ((now, before), (before, now))]
        ll, lr, rl, rr = (at_mix(part, other) for part in sides for other in sides)
        row = {"month": month, "value": measure(now), "reference_value": measure(before)}
        row |= {"mix": (rl - rr + ll - lr) / 2, "within": (ll - rl + lr - rr) / 2}
        row["diff"] = row["value"] - row["reference_value"]
        rows.append(row | {"unmatched": row["diff"] - row["mix"] - row["within"]})
    return columns_of(pl.DataFrame(rows))


@pytest.mark.parametrize("kind", ["polars", "lazy", "pandas"])
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("metric", PEERS)
def test_against_reweighted_scikit_learn(kind, weight, metric):
    found = call(FRAME, kind, "explain_change", "y", "p", metric=metric, weight=weight, **OPTIONS)
    assert_same(found, by_hand(FRAME, PEERS[metric], weight=weight))
    assert list(found) == [
        *("month", "n", "reference_n", "value", "reference_value"),
        *("diff", "mix", "within", "unmatched"),
    ]
    assert found["n"] == [len(FRAME.filter(month=month)) for month in (1, 2, 3)]
    assert found["reference_n"] == [225] * 3
    assert found["unmatched"][0] == 0


def test_pooled_reference_and_crossed_segments_in_any_order():
    options = {"across": "month", "reference": [0, 2], "over": ["g", "h"]}
    with tiny_chunks(64):
        found = FRAME.sample(fraction=1, shuffle=True, seed=1).eval.explain_change(
            "y", "p", **options
        )
    assert_same(columns_of(found), by_hand(FRAME, sk.roc_auc_score, ("g", "h"), (0, 2)))


def test_groups_subtotals_and_models():
    found = FRAME.eval.explain_change("y", ["p", "q"], by=fe.rollup("h"), **OPTIONS)
    assert found.columns[:5] == ["h", "month", "grouping_id", "model", "n"]
    for (h, model), part in found.group_by("h", "model"):
        rows = (FRAME if h is None else FRAME.filter(h=h)).with_columns(p=model)
        assert_same(columns_of(part), by_hand(rows, sk.roc_auc_score))


def test_counts_are_not_expanded():
    huge = FRAME.with_columns(pl.col("w") * 10**10)
    found = huge.eval.explain_change("y", "p", weight=fe.counts("w"), **OPTIONS)
    assert_same(columns_of(found), by_hand(FRAME, sk.roc_auc_score, weight="w"))
    assert found["reference_n"][0] == huge.filter(month=0)["w"].sum()


def test_classes():
    def macro_f1(y, p, **weights):
        return sk.f1_score(y, p, labels=np.unique(y), average="macro", **weights)

    options = {"prediction": "h", "metric": "f1", "average": "macro", **OPTIONS}
    found = FRAME.eval.explain_change("c", **options)
    assert_same(columns_of(found), by_hand(FRAME.with_columns(y="c", p="h"), macro_f1))
    each = FRAME.eval.explain_change("y", {0: "rest", 1: "p"}, average=None, **OPTIONS)
    for label in (0, 1):
        assert_same(columns_of(each.filter(class_label=label)), by_hand(FRAME, sk.roc_auc_score))


def test_without_true_labels():
    def mean_score(y, p, sample_weight):
        return np.average(p, weights=sample_weight)

    for label, metric in ((None, "mean_score"), (fe.soft("p"), "prevalence")):
        found = FRAME.eval.explain_change(label, "p", metric=metric, **OPTIONS)
        assert_same(columns_of(found), by_hand(FRAME, mean_score))


def test_dropped_rows_are_in_no_segment():
    holes = FRAME.with_columns(y=pl.when(pl.col("w") > 0).then("y"))
    found = holes.eval.explain_change("y", "p", missing="drop", **OPTIONS)
    assert_same(columns_of(found), by_hand(holes.drop_nulls("y"), sk.roc_auc_score))
    assert found["n_dropped"].sum() == len(FRAME.filter(pl.col("month") > 0, w=0))


def test_undefined_parts_are_null():
    apart = FRAME.with_columns(g=pl.when(month=1).then(pl.lit("new")).otherwise("g"))
    found = apart.eval.explain_change("y", "p", **OPTIONS)
    assert found["diff"].null_count() == 0
    for part in ("mix", "within", "unmatched"):
        assert found[part].is_null().to_list() == [True, False, False]
    late = FRAME.filter((pl.col("month") > 0) | (pl.col("h") == 1))
    found = late.eval.explain_change("y", "p", by="h", **OPTIONS)
    assert (
        found.filter(h=2).select("reference_n", "mix", "unmatched").rows() == [(0, None, None)] * 3
    )
    assert FRAME.filter(month=0).eval.explain_change("y", "p", **OPTIONS).is_empty()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "tp"}, "tp depends on the number of rows"),
        ({"metric": fe.metrics.precision_at_k(5)}, "depends on the number of rows"),
        ({"over": []}, "needs over="),
        ({"over": ["g", "month"]}, "'month' is in both across and over"),
        ({"reference": None}, "needs reference="),
        ({"reference": 9}, "Unknown reference 9"),
        ({"ci": 0.95}, "option 'ci'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(fe.EvalError, match=message):
        FRAME.eval.explain_change("y", "p", **OPTIONS | options)
