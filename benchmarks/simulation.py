"""Do intervals cover, and do tests hold their level? Run `python -m benchmarks.simulation`.

Each run is one group of a large frame, so one call gives thousands of intervals. The methods'
constants were tuned on other settings than these.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit, logit

import frame_eval as fe
from benchmarks.harness import print_row, print_table_head
from benchmarks.scenarios import Binary, Classes, Ranked

ALPHA, FLOOR = 0.05, 0.8
TESTED = ["roc_auc", "average_precision", "f1", "accuracy", "log_loss"]
COVERED = [*TESTED, "brier", "recall", "precision", "mcc"]
UNCLUSTERED = ["ks", "eer"]
AVERAGED = ["roc_auc", "average_precision", "f1", "recall", "precision"]

PLAIN = [
    Binary(5, 0.75),
    Binary(6, 0.97),
    Binary(12, 0.85),
    Binary(35, 0.7),
    Binary(35, 0.89),
    Binary(35, 0.96),
    Binary(300, 0.85, rows=800),
    Binary(45, 0.85, shape="tied"),
    Binary(45, 0.85, shape="skewed"),
    Binary(12, 0.96, shape="look-alike"),
    Binary(70, 0.9, shape="look-alike"),
]
WEIGHTED = [
    Binary(12, 0.85, weight_spread=0.8),
    Binary(80, 0.85, weight_spread=1.3),
    Binary(50, 0.88, negative_weight=12),
]
CLUSTERED = [
    Binary(70, 0.88, clusters=10),
    Binary(70, 0.8, clusters=22),
    Binary(50, 0.88, clusters=100),
    Binary(90, 0.85, weight_spread=0.8, clusters=35),
]
MIXED = [PLAIN[2], PLAIN[4], WEIGHTED[1], CLUSTERED[1]]
CLASSES = [
    Classes((50, 50, 50), 1.8),
    Classes((160, 50, 20, 9), 2.2),
    Classes(tuple(120 // rank for rank in range(1, 13)), 2.2),
    Classes((90, 45, 45, 12), 2.0, multilabel=True),
]
SLICED = [Binary(250, 0.85, rows=10_000), Binary(300, 0.93, rows=2000)]
LEVELLED = [
    Binary(30, 0.8, rows=200),
    Binary(30, 0.92, rows=200),
    Binary(30, 0.85, rows=200, weight_spread=0.8),
    Binary(30, 0.85, rows=200, clusters=40),
]
ACROSS = ["recall", "fpr", "precision", "roc_auc", "average_precision", "log_loss"]
DRIFTING = [
    LEVELLED[0],
    LEVELLED[2],
    Binary(30, 0.85, rows=60),
    Binary(30, 0.85, rows=200, shape="tied"),
    Binary(30, 0.85, rows=200, negative_weight=12),
]
RANKED = [
    Ranked(1.0, 0.4, 400),
    Ranked(0.92, 0.6, 2000),
    Ranked(0.795, 0.795, 400),
    Ranked(0.795, 0.795, 2000),
    Ranked(1.0, 0.4, 1000, weight_spread=0.8),
]


def seeded() -> np.random.Generator:
    """A row's figures do not depend on which other rows are run."""
    return np.random.default_rng(0)


def percent(hits: Any) -> str:
    """The share of all runs. A null is no hit."""
    return f"{100 * pl.Series(hits).fill_null(False).to_numpy().mean():.1f}"


def covering(truth: float, low: pl.Series, high: pl.Series) -> str:
    """Coverage among the intervals given, their mean width, and the share of nulls if any."""
    given = low.is_not_null() & high.is_not_null()
    if not given.any():
        return "all null"
    low, high = low.filter(given), high.filter(given)
    cell = f"{percent((low <= truth) & (high >= truth))} ({(high - low).to_numpy().mean():.2g})"
    return cell if given.all() else f"{cell}, {percent(~given)} null"


def coverage(
    case: Binary | Classes,
    runs: int,
    metrics: list[str],
    ci: float,
    cluster: str | None = None,
    **call: Any,
) -> Iterator[str]:
    rng = seeded()
    truth = fe.evaluate(case.population(rng)).metrics(metrics=metrics, **call)
    found = fe.evaluate(case.sample(runs, rng)).metrics(
        metrics=metrics, by="run", ci=ci, cluster=cluster, **call
    )
    for name in metrics:
        low, high = found[f"{name}_low"], found[f"{name}_high"]
        cell = covering(truth[name].item(), low, high)
        strays = (found[name] < low - 1e-12) | (found[name] > high + 1e-12)
        yield f"{cell}, {percent(strays)} miss their estimate" if strays.any() else cell


def binary_coverage(case: Binary, runs: int, metrics: list[str], ci: float = 0.95) -> Iterator[str]:
    call: dict[str, Any] = {"label": "y", "score": "p", "weight": case.weight}
    if "f1" in metrics:
        call["threshold"] = case.threshold
    return coverage(case, runs, metrics, ci, case.cluster, **call)


def average_coverage(case: Classes, runs: int, average: str) -> Iterator[str]:
    call: dict[str, Any] = {"label": case.label, "score": case.scores, "average": average}
    return coverage(case, runs, AVERAGED, 0.95, **call)


def options(case: Binary) -> dict[str, Any]:
    return {"by": "run", "weight": case.weight, "cluster": case.cluster}


def compare(case: Binary, runs: int) -> Iterator[str]:
    found = fe.evaluate(case.sample(runs, seeded())).compare(
        "y", ["p", "twin", "weaker"], metrics=TESTED, threshold=case.threshold, **options(case)
    )
    for name in TESTED:
        yield " / ".join(
            percent(found.filter(metric=name, model=model)["p_value"] < ALPHA)
            for model in ("twin", "weaker")
        )


def slices(case: Binary, runs: int) -> Iterator[str]:
    """Twenty random levels. In the `planted` model, the log-odds of one are turned to noise."""
    rng = seeded()
    # These samples are large, so there are fewer of them.
    frame = case.sample(max(runs // 10, 1), rng)
    level, p = rng.integers(20, size=len(frame)), frame["p"].to_numpy()
    noise = expit(logit(p) + rng.normal(0, 4, len(frame)))
    frame = frame.with_columns(level=level, planted=np.where(level == 0, noise, p))

    def finds(score: str, metric: str, which: pl.Expr) -> str:
        call = options(case)
        if metric in ("f1", "accuracy"):
            call["threshold"] = case.threshold
        found = fe.evaluate(frame).slices("y", score, over="level", metric=metric, **call)
        # The table's own adjustment spans all the runs, so each run is adjusted again, alone.
        p_value = pl.col("p_value").fill_null(1)
        passes = p_value <= ALPHA * p_value.rank("max") / pl.len()
        worse = p_value <= p_value.filter(passes).max()
        return percent(found.group_by("run").agg(hit=(worse & which).any())["hit"])

    for name in TESTED:
        planted = pl.col("slice") == "level = 0"
        yield f"{finds('p', name, pl.lit(True))} / {finds('planted', name, planted)}"


def true_values(case: Binary) -> pl.DataFrame:
    """A row for the model `p`, and one for `weaker`."""
    call: dict[str, Any] = {"metrics": ACROSS, "weight": case.weight, "threshold": case.threshold}
    return fe.evaluate(case.population(seeded())).metrics("y", ["p", "weaker"], **call)


def across(case: Binary) -> dict[str, Any]:
    return {"across": "level", "metrics": ACROSS, "threshold": case.threshold, **options(case)}


def holding(truth: float, found: pl.DataFrame, name: str) -> str:
    return percent((found[f"{name}_low"] <= truth) & (found[f"{name}_high"] >= truth))


def any_by_holm(found: pl.DataFrame) -> str:
    """The table's own adjustment spans all the runs, so each run is adjusted again, alone."""
    p_value = pl.col("p_value")
    return percent(found.group_by("run").agg(hit=p_value.min() * p_value.count() < ALPHA)["hit"])


def group_coverage(case: Binary, runs: int) -> Iterator[str]:
    sample, truth = fe.evaluate(case.in_levels(2, runs, seeded())), true_values(case)
    found = sample.compare_groups("y", "mixed", reference=0, **across(case))
    for name in ACROSS:
        (before, after), own = truth[name], found.filter(metric=name)
        yield f"{holding(after - before, own, 'diff')} / {holding(after / before, own, 'ratio')}"


def false_differences(case: Binary, runs: int) -> Iterator[str]:
    sample = fe.evaluate(case.in_levels(5, runs, seeded()))
    found = [sample.compare_groups("y", "p", reference=r, **across(case)) for r in (0, None)]
    for name in ACROSS:
        yield " / ".join(any_by_holm(table.filter(metric=name)) for table in found)


def gaps(case: Binary, runs: int) -> Iterator[str]:
    sample, truth = fe.evaluate(case.in_levels(10, runs, seeded())), true_values(case)
    found = sample.gaps("y", ["p", "mixed"], **across(case))
    for name in ACROSS:
        equal, mixed = (found.filter(metric=name, model=model) for model in ("p", "mixed"))
        gap = abs(truth[name][1] - truth[name][0])
        yield f"{percent(equal['gap_low'] > 0)} / {holding(gap, mixed, 'gap')}"


def drift(case: Binary, runs: int) -> Iterator[str]:
    sample = fe.evaluate(case.in_levels(5, runs, seeded()))
    found = sample.drift(["p", "mixed"], across="level", reference=0, by="run", weight=case.weight)
    equal = found.filter(model="p")
    yield any_by_holm(equal)
    yield from (f"{equal[name].to_numpy().mean():.3f}" for name in ("psi", "psi_floor"))
    yield percent(found.filter(model="mixed", level=1)["p_value"] < ALPHA)


def floors(case: Ranked, runs: int) -> Iterator[str]:
    sample = fe.evaluate(case.sample(runs, seeded()))
    call: dict[str, Any] = {"by": "run", "maximize": "recall", "at_least": {"precision": FLOOR}}
    if case.weight_spread:
        call["weight"] = "w"
    confident: dict[str, Any] = {"confidence": 1 - ALPHA}
    for extra in ({}, confident):
        threshold = sample.choose_threshold("y", "p", **call, **extra)["threshold"].to_numpy()
        precision, recall = case.precision_and_recall(np.where(threshold < 1, threshold, np.nan))
        yield percent(precision < FLOOR)
        yield f"{percent(~np.isnan(recall))} ({np.nan_to_num(recall).mean():.2f})"


def noise_in_ece(case: Binary, runs: int) -> Iterator[str]:
    names = ["ece", "ece_floor"]
    sample = fe.evaluate(case.sample(runs, seeded()))
    found = sample.metrics("y", "p", metrics=names, by="run", weight=case.weight)
    yield from (f"{found[name].to_numpy().mean():.3f}" for name in names)
    found = sample.ece("y", "p", ci=0.95, **options(case))
    yield covering(0, found["ece_low"], found["ece_high"])


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    cases: Sequence[object]
    cells: Callable[[Any, int], Iterator[str]]


TABLES = [
    Table(
        "95% intervals: coverage (mean width)",
        COVERED,
        [*PLAIN, *WEIGHTED, *CLUSTERED],
        partial(binary_coverage, metrics=COVERED),
    ),
    Table(
        "95% intervals of KS and EER: coverage (mean width)",
        UNCLUSTERED,
        [*PLAIN[2::2], *WEIGHTED[1:]],
        partial(binary_coverage, metrics=UNCLUSTERED),
    ),
    *(
        Table(
            f"{ci:.0%} intervals: coverage (mean width)",
            TESTED,
            MIXED,
            partial(binary_coverage, metrics=TESTED, ci=ci),
        )
        for ci in (0.9, 0.99)
    ),
    *(
        Table(
            f"{average} averages: coverage (mean width)",
            AVERAGED,
            cases,
            partial(average_coverage, average=average),
        )
        for average, cases in (("macro", CLASSES), ("weighted", CLASSES[1::2]))
    ),
    Table(
        "`compare` rejects: an equal model / a weaker one",
        TESTED,
        [*MIXED, WEIGHTED[2], CLUSTERED[0]],
        compare,
    ),
    Table("`slices` finds: any false slice / a planted one", TESTED, SLICED, slices),
    Table("`compare_groups` covers: the difference / the ratio", ACROSS, LEVELLED, group_coverage),
    Table(
        "`compare_groups` finds any of 5 equal levels to differ from: one of them / the rest",
        ACROSS,
        LEVELLED,
        false_differences,
    ),
    Table("`gaps` among 10 levels: finds a false one / covers a true one", ACROSS, LEVELLED, gaps),
    Table(
        "`drift` among 5 levels",
        ["finds any false", "mean `psi`", "mean `psi_floor`", "finds a weaker model"],
        DRIFTING,
        drift,
    ),
    Table(
        f"a precision floor of {FLOOR}",
        ["fails", "found (mean recall)", "fails with `confidence=0.95`", "found (mean recall)"],
        RANKED,
        floors,
    ),
    Table(
        "calibrated scores",
        ["mean `ece`", "mean `ece_floor`", "coverage of 0 (mean width)"],
        [PLAIN[4], PLAIN[6], *WEIGHTED[1:]],
        noise_in_ece,
    ),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the rows whose name or title has this text")
    parser.add_argument("--runs", type=int, default=2000, help="samples drawn for each row")
    arguments = parser.parse_args()
    for table in TABLES:
        cases = [c for c in table.cases if arguments.only.lower() in f"{table.title} {c}".lower()]
        if cases:
            print_table_head(table.title, *table.columns)
        for case in cases:
            print_row(case, *table.cells(case, arguments.runs))


if __name__ == "__main__":
    main()
