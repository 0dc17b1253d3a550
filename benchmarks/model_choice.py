"""How often do `fe.folds`, `rank_models` and `gate` err? Run `python -m benchmarks.model_choice`.

In each setting the truth is known, because the models are exchangeable or their population is.
"""

import argparse
from collections.abc import Callable
from functools import cache

import numpy as np
import polars as pl
from scipy.spatial.distance import cdist
from scipy.special import expit, logit, ndtri
from sklearn.tree import DecisionTreeClassifier

import frame_eval as fe
from benchmarks.harness import print_row, print_table_head
from benchmarks.scenarios import Array

ALPHA, FOLDS, REPEATS = 0.05, 10, 10
METRICS = ["roc_auc", "accuracy", "log_loss"]
# 50 segments of 5 to 2,000 rows. The one that breaks holds 2% of them.
SIZES = np.geomspace(5, 2000, 50).round().astype(int)
SEGMENT = np.repeat(np.arange(len(SIZES)), SIZES)
BROKEN = int(np.abs(SIZES / SIZES.sum() - 0.02).argmin())


def percent(outcomes: object) -> str:
    return f"{100 * np.mean(np.asarray(outcomes)):.1f}"


# A learner gets a mask of training rows for each split, and scores all the rows for each.
def least_squares(x: Array, y: Array, train: Array) -> Array:
    x = np.column_stack([x, np.ones(len(x))])
    weighted = train[:, None, :] * x.T
    return np.linalg.solve(weighted @ x, (weighted @ y)[..., None])[..., 0] @ x.T


def kernel_smoother(x: Array, y: Array, train: Array) -> Array:
    kernel = np.exp(-cdist(x, x, "sqeuclidean"))
    return (train * y) @ kernel / (train @ kernel)


def tree(x: Array, y: Array, train: Array) -> Array:
    model, x = DecisionTreeClassifier(max_depth=4, random_state=0), x.astype(np.float32)
    fits = (model.fit(x[rows], y[rows], check_input=False) for rows in train > 0)
    return np.array([fit.tree_.predict(x)[:, 1] for fit in fits])


def cross_validate(learner: Callable[..., Array], run: int, rows: int = 200) -> pl.DataFrame:
    """Out-of-fold scores of one learner on two sets of features, which are equally informative."""
    rng = np.random.default_rng(run)
    y = (rng.random(rows) < 0.5).astype(float)
    fold = rng.permuted(np.tile(np.arange(rows) % FOLDS, (REPEATS, 1)), axis=1)
    train = (fold[:, None, :] != np.arange(FOLDS)[:, None]).reshape(-1, rows).astype(float)
    repeat, row = np.indices(fold.shape).reshape(2, -1)
    split, shared = FOLDS * repeat + fold.ravel(), rng.standard_normal((rows, 5))
    features = (0.6 * (y[:, None] + shared) + 0.8 * rng.standard_normal((rows, 5)) for _ in "ab")
    a, b = (learner(x, y, train)[split, row] for x in features)
    return pl.DataFrame(
        {"run": run, "repeat": repeat, "fold": fold.ravel(), "split": split}
        | {"y": y[row] > 0, "a": a, "b": b}
    )


def folds(runs: int) -> None:
    print_table_head("learner", "runs", "metric", "`per=` alone", "`fe.folds`")
    for learner, count in ((least_squares, runs), (kernel_smoother, runs), (tree, runs // 5)):
        frame = pl.concat(cross_validate(learner, run) for run in range(count))
        for metric in ("roc_auc", "accuracy"):
            options = {"metrics": metric, "by": "run", "threshold": 0.5}
            units = "split", fe.folds("fold", "repeat")
            tests = (frame.eval.compare("y", ["a", "b"], per=per, **options) for per in units)
            rates = (percent(test["p_value"] < ALPHA) for test in tests)
            print_row(learner.__name__.replace("_", " "), count, f"`{metric}`", *rates)


def scored(rows: int, aucs: dict[str, float], seed: int, user: Array | None = None) -> pl.DataFrame:
    """Calibrated models of these AUCs, with 20% positives. A user's rows share some noise."""
    rng = np.random.default_rng(seed)

    def noise() -> Array:
        own = rng.standard_normal(rows)
        return own if user is None else 0.8 * own + 0.6 * rng.standard_normal(rows)[user]

    y, difficulty = rng.random(rows) < 0.2, noise()

    def model(auc: float) -> Array:
        gap = np.sqrt(2) * ndtri(auc)
        return expit(gap * (0.9 * difficulty + 0.19**0.5 * noise() + gap * (y - 0.5)) + logit(0.2))

    return pl.DataFrame({"y": y} | {name: model(auc) for name, auc in aucs.items()})


def ranking(runs: int, rows: int = 400) -> None:
    print_table_head("metric", "keeps an equal model: mean", "least", "drops the worse one")
    equal = {f"equal_{k}": 0.85 for k in range(20)}
    one_worse = dict(list(equal.items())[1:]) | {"worse": 0.6}

    def kept(aucs: dict[str, float], metric: str, runs: int) -> pl.DataFrame:
        frame = scored(runs * rows, aucs, 0).with_columns(run=np.arange(runs * rows) // rows)
        ranked = frame.eval.rank_models("y", list(aucs), metric=metric, by="run")
        return ranked.group_by("model").agg(pl.col("maybe_best").mean())

    for metric in METRICS:
        shares = kept(equal, metric, runs)["maybe_best"]
        worse = kept(one_worse, metric, runs // 10).filter(model="worse")["maybe_best"]
        print_row(f"`{metric}`", percent(shares), percent(shares.min()), percent(1 - worse))


@cache
def true_values(metric: str) -> list[float]:
    """Those of models with an AUC of 0.85 and of 0.83."""
    population = scored(2_000_000, {"old": 0.85, "new": 0.83}, 2**32)
    return population.eval.metrics("y", ["old", "new"], metrics=metric)[metric].to_list()


def gate_outcomes(metric: str, run: int, has_users: bool) -> list[bool]:
    user = np.arange(len(SEGMENT)) // 5 if has_users else None
    frame = scored(len(SEGMENT), {"old": 0.85, "equal": 0.85, "worse": 0.83}, run, user)
    broken = pl.when(segment=BROKEN).then(1 - pl.col("equal")).otherwise("equal")
    frame = frame.with_columns(segment=SEGMENT, user=user).with_columns(broken=broken)
    old, worse = true_values(metric)

    def gate(*models: str, **options: object) -> fe.GateResult:
        return frame.eval.gate("y", list(models), cluster="user" if has_users else None, **options)

    def segment_fails(result: fe.GateResult) -> bool:
        return not result.table.filter(grouping_id=0, verdict="fail").is_empty()

    bound = {"at_most" if metric == "log_loss" else "at_least": {metric: old}}
    one_broken = gate("old", "broken", margin={metric: 0.05}, by="segment")
    return [
        segment_fails(gate("old", "equal", margin={metric: 0}, by="segment")),
        segment_fails(gate("equal", by="segment", **bound)),
        gate("old", "worse", margin={metric: abs(worse - old)}).passed,
        not one_broken and f"fail: broken on segment = {BROKEN} " in str(one_broken),
    ]


def gates(runs: int) -> None:
    errors = "equal: a segment blocks", "on its bound: a segment blocks", "at the margin: passes"
    print_table_head("metric", "rows", *errors, "one segment broken: blocked, and named")
    for metric in METRICS:
        for has_users in (False, True):
            outcomes = [gate_outcomes(metric, run, has_users) for run in range(runs // 4)]
            rows = "5 a cluster" if has_users else "independent"
            print_row(f"`{metric}`", rows, *map(percent, zip(*outcomes, strict=True)))


def main() -> None:
    tables = {table.__name__: table for table in (folds, ranking, gates)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=tables, help="one table")
    parser.add_argument("--runs", type=int, default=1000, help="slow rows draw a share of these")
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else tables:
        tables[name](arguments.runs)


if __name__ == "__main__":
    main()
