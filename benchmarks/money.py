"""Amounts, grades and the worst errors, each against the call that its target names."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

import frame_eval as fe
from benchmarks import retrieval
from benchmarks.harness import at_least, print_row, print_table_head, seconds, timed, verdict

ROWS, GROUPS, WORST = 10_000_000, 100, 20


def loans() -> pl.DataFrame:
    """Negatives have an amount of 1, so a weight gives the same cost as an amount does."""
    rng = np.random.default_rng(0)
    score = rng.beta(1, 9, ROWS)
    label = rng.random(ROWS) < score
    amount = np.where(label, rng.lognormal(1, 1, ROWS), 1)
    return pl.DataFrame({"y": label, "p": score, "a": amount, "g": rng.integers(0, GROUPS, ROWS)})


def cost_column() -> Callable[[], Any]:
    frame, cost = loans(), fe.metrics.cost(1, "a")
    return lambda: frame.eval.choose_threshold("y", "p", minimize=cost, by="g")[cost.name].to_list()


def cost_by_weight() -> Callable[[], Any]:
    frame, options = loans(), {"minimize": fe.metrics.cost(1, 1), "by": "g", "weight": "a"}
    return lambda: frame.eval.choose_threshold("y", "p", **options)["cost_1_1"].to_list()


def worst_errors() -> Callable[[], Any]:
    frame = loans()
    return lambda: frame.eval.worst_errors("y", "p", k=WORST)["loss"].to_list()


def log_loss_and_top_k() -> Callable[[], Any]:
    """`top_k` is given each row's loss ready-made."""
    frame = loans()
    frame = frame.with_columns(loss=-pl.when("y").then("p").otherwise(1 - pl.col("p")).log())

    def both() -> list[float]:
        frame.eval.log_loss("y", "p")
        return frame.top_k(WORST, by="loss")["loss"].sort(descending=True).to_list()

    return both


def graded_run() -> pl.DataFrame:
    frame = retrieval.judged_run(False, False)
    grades = np.random.default_rng(1).integers(1, 4, len(frame))
    return frame.with_columns(pl.col("relevant") * grades)


def graded_ndcg() -> Callable[[], Any]:
    frame, label = graded_run(), fe.graded("relevant")
    options = {"metrics": "ndcg@10", "per": "query", "missing": "unretrieved"}
    return lambda: frame.eval.metrics(label, "score", **options)["ndcg@10"].to_list()


def trec_eval() -> Callable[[], Any]:
    import pytrec_eval

    frame = graded_run()

    def mean() -> list[float]:
        judgements = retrieval.nested(frame.filter(pl.col("relevant") > 0), "relevant")
        judge = pytrec_eval.RelevanceEvaluator(judgements, {"ndcg_cut_10"})
        found = judge.evaluate(retrieval.nested(frame.drop_nulls(), "score"))
        return [sum(values["ndcg_cut_10"] for values in found.values()) / len(found)]

    return mean


# Our call, the one that it is set against, and the least ratio of that one's time to ours.
WORKLOADS = {
    "choose_threshold with a cost column": (cost_column, cost_by_weight, 1 / 1.5),
    "graded NDCG@10": (graded_ndcg, trec_eval, 8),
    "worst_errors": (worst_errors, log_loss_and_top_k, 1 / 2),
}


def coverage(samples: int = 2000, rows: int = 500) -> None:
    """How often 95% intervals hold the truth, with lognormal amounts and about 100 positives."""
    rng, run = np.random.default_rng(0), np.arange(samples * rows) // rows
    profit = fe.metrics.from_counts("profit", lambda c: c.amounts("a").tp - 0.1 * c.flagged)
    cost = fe.metrics.cost(0.1, "a")
    metrics = {"cost": cost, "share": fe.metrics.amount_recall("a"), "profit": profit}
    print_table_head("sigma", "recall", "cost", "`amount_recall`", "profit", "difference in cost")
    for sigma, recall in itertools.product((0.5, 1, 1.5, 2), (0.7, 0.9)):
        y, luck = rng.random(len(run)) < 0.2, rng.random(len(run))
        flags = {k: luck < np.where(y, recall - drop, 0.1) for k, drop in (("p", 0), ("q", 0.1))}
        frame = pl.DataFrame({"y": y, "run": run, "a": rng.lognormal(0, sigma, len(y)), **flags})
        found = frame.eval.metrics("y", "p", metrics=metrics, by="run", ci=0.95)
        paired = frame.eval.compare("y", ["p", "q"], metrics=cost, by="run")
        found = found.hstack(paired.select("diff_low", "diff_high"))
        money, alarms = 0.2 * rows * np.exp(sigma**2 / 2), 0.08 * rows
        truths = {
            "cost": 0.1 * alarms + (1 - recall) * money,
            "share": recall,
            "profit": recall * money - 0.1 * (alarms + 0.2 * rows * recall),
            "diff": 0.1 * money,
        }
        holds = ((found[f"{k}_low"] < v) & (found[f"{k}_high"] > v) for k, v in truths.items())
        print_row(sigma, recall, *(f"{100 * held.mean():.1f}" for held in holds))


def run(only: str) -> None:
    if only in "coverage":
        coverage()
    print_table_head(
        "workload", "seconds", "peak MB", "against", "seconds", "ratio", "target", "values"
    )
    for name, (ours, other, target) in WORKLOADS.items():
        if only not in name:
            continue
        own, theirs = timed(ours), timed(other, cap=120)
        ratio = theirs.seconds / own.seconds
        print_row(
            name,
            seconds(own.seconds),
            f"{own.peak / 1e6:.0f}",
            other.__name__,
            seconds(theirs.seconds),
            f"{ratio:.2f}x",
            at_least(round(target, 3), ratio),
            verdict(own, {other.__name__: theirs}),
        )
