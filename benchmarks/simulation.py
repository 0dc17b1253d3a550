"""Do intervals cover, and do tests hold their level? Run `python -m benchmarks.simulation`.

Each run is one group of a large frame, so one call gives a thousand intervals. The tests between
groups are in `benchmarks.group_tests`.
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
from benchmarks.scenarios import Array, Binary, Classes, Flights, Ranked

ALPHA = 0.05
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
AUDITED = [
    Binary(200, 0.85, rows=3000, labelled=0.1),
    Binary(200, 0.98, rows=3000, labelled=0.1),
    Binary(200, 0.98, rows=3000, labelled=0.02),
]
REAL = [Flights(rows=1000), Flights(days=10), Flights(days=30)]
MIXED = [PLAIN[2], PLAIN[4], WEIGHTED[1], CLUSTERED[1]]
CLASSES = [
    Classes((50, 50, 50), 1.8),
    Classes((160, 50, 20, 9), 2.2),
    Classes(tuple(120 // rank for rank in range(1, 13)), 2.2),
    Classes((90, 45, 45, 12), 2.0, multilabel=True),
    Classes((40,) * 10, 4.0),
    Classes((40,) * 10, 5.0),
]
LEVELLED = [
    Binary(30, 0.8, rows=200),
    Binary(30, 0.92, rows=200),
    Binary(30, 0.85, rows=200, weight_spread=0.8),
    Binary(30, 0.85, rows=200, clusters=40),
]
ACROSS = ["recall", "fpr", "precision", "roc_auc", "average_precision", "log_loss"]


@dataclass(frozen=True)
class Floor:
    case: Ranked | Binary | Flights
    metric: str
    floor: float

    def __str__(self) -> str:
        return f"{self.metric} {self.floor}: {self.case}"


FLOORS = [
    Floor(Ranked(1.0, 0.4, 400), "precision", 0.8),
    Floor(Ranked(0.92, 0.6, 2000), "precision", 0.8),
    Floor(Ranked(0.795, 0.795, 2000), "precision", 0.8),
    Floor(Ranked(0.0998, 0.0998, 400), "precision", 0.1),
    Floor(Ranked(0.0998, 0.0998, 4000), "precision", 0.1),
    Floor(Ranked(1.0, 0.4, 1000, weight_spread=0.8), "precision", 0.8),
    Floor(Flights(rows=5000), "precision", 0.45),
    Floor(AUDITED[1], "precision", 0.7),
    Floor(PLAIN[6], "recall", 0.9),
    Floor(AUDITED[0], "recall", 0.7),
    Floor(AUDITED[1], "recall", 0.9),
    Floor(AUDITED[2], "recall", 0.7),
]


def seeded() -> np.random.Generator:
    """A row's figures do not depend on which other rows are run."""
    return np.random.default_rng(0)


def percent(hits: Any) -> str:
    """The share of all runs. A null is no hit."""
    return f"{100 * pl.Series(hits).fill_null(False).to_numpy().mean():.1f}"


def covering(truth: float, found: pl.DataFrame, name: str) -> str:
    """Coverage among the intervals given, their relative width, and the share of nulls if any.

    The width is the median one, over the range of the middle 95% of the estimates.
    """
    given = found.drop_nulls([f"{name}_low", f"{name}_high"])
    if given.is_empty():
        return "all null"
    value, low, high = (given[name + end].to_numpy() for end in ("", "_low", "_high"))
    spread = np.ptp(np.quantile(value, [ALPHA / 2, 1 - ALPHA / 2]))
    width = f"{np.median(high - low) / spread:.2f}" if spread else "no spread"
    cell, nulls = f"{percent((low <= truth) & (high >= truth))} ({width})", len(found) - len(given)
    return f"{cell}, {100 * nulls / len(found):.1f} null" if nulls else cell


def coverage(
    case: Binary | Classes | Flights,
    runs: int,
    metrics: list[str],
    cluster: str | None = None,
    **call: Any,
) -> Iterator[str]:
    rng = seeded()
    truth = fe.evaluate(case.population(rng)).metrics(metrics=metrics, **call)
    found = fe.evaluate(case.sample(runs, rng)).metrics(
        metrics=metrics, by="run", ci=1 - ALPHA, cluster=cluster, **call
    )
    for name in metrics:
        yield covering(truth[name].item(), found, name)


def binary_coverage(case: Binary | Flights, runs: int, metrics: list[str]) -> Iterator[str]:
    call: dict[str, Any] = {"label": "y", "score": "p", "weight": case.weight}
    if "f1" in metrics:
        call["threshold"] = case.threshold
    return coverage(case, runs, metrics, case.cluster, **call)


def average_coverage(case: Classes, runs: int, average: str) -> Iterator[str]:
    call: dict[str, Any] = {"label": case.label, "score": case.scores, "average": average}
    return coverage(case, runs, AVERAGED, **call)


def bands(case: Binary, runs: int) -> Iterator[str]:
    """Bands at a third of the threshold, at it and at twice it, and then three calibration bins."""
    rng, cut = seeded(), case.threshold
    population, sample = fe.evaluate(case.population(rng)), fe.evaluate(case.sample(runs, rng))
    call: dict[str, Any] = {"label": "y", "score": "p", "weight": case.weight}
    thresholds, metrics = [cut / 3, cut, 2 * cut], ["recall", "precision"]
    truth = population.sweep(thresholds=thresholds, metrics=metrics, **call)
    found = sample.sweep(thresholds=thresholds, metrics=metrics, by="run", ci=0.95, **call)
    for name in metrics:
        for at in thresholds:
            yield covering(
                truth.filter(threshold=at)[name].item(), found.filter(threshold=at), name
            )
    edges = [0, cut / 3, 2 * cut, 1]
    found = sample.calibration(bins=edges, by="run", ci=0.95, **call)
    for position, observed in population.calibration(bins=edges, **call)["bin", "observed"].rows():
        yield covering(observed, found.filter(bin=position), "observed")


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


def against_permutation(case: Binary, runs: int) -> Iterator[str]:
    """A permutation test swaps the two models' scores at random in each row, 99 times."""
    rng, metrics = seeded(), ["average_precision", "f1"]
    frame = case.sample(max(runs // 5, 1), rng)
    call: dict[str, Any] = {"by": "run", "metrics": metrics, "threshold": case.threshold}
    p, weaker = frame["p"].to_numpy(), frame["weaker"].to_numpy()

    def distance(swap: Any) -> Array:
        sides = (frame.with_columns(p=np.where(swap, *s)) for s in ((p, weaker), (weaker, p)))
        a, b = (fe.evaluate(s).metrics("y", "p", **call)[metrics].to_numpy() for s in sides)
        return np.asarray(np.abs(a - b))

    seen = distance(False)
    as_far = np.sum([distance(rng.random(len(p)) < 0.5) >= seen - 1e-12 for _ in range(99)], axis=0)
    found = fe.evaluate(frame).compare("y", ["p", "weaker"], **call)
    for k, name in enumerate(metrics):
        own = percent(found.filter(metric=name)["p_value"] < ALPHA)
        yield f"{own} / {percent((as_far[:, k] + 1) / 100 <= ALPHA)}"


def true_values(case: Binary) -> pl.DataFrame:
    """A row for the model `p`, and one for `weaker`."""
    call: dict[str, Any] = {"metrics": ACROSS, "weight": case.weight, "threshold": case.threshold}
    return fe.evaluate(case.population(seeded())).metrics("y", ["p", "weaker"], **call)


def across(case: Binary) -> dict[str, Any]:
    return {"across": "level", "metrics": ACROSS, "threshold": case.threshold, **options(case)}


def holding(truth: float, found: pl.DataFrame, name: str) -> str:
    return percent((found[f"{name}_low"] <= truth) & (found[f"{name}_high"] >= truth))


def group_coverage(case: Binary, runs: int) -> Iterator[str]:
    sample, truth = fe.evaluate(case.in_levels(2, runs, seeded())), true_values(case)
    found = sample.compare_groups("y", "mixed", reference=0, **across(case))
    for name in ACROSS:
        (before, after), own = truth[name], found.filter(metric=name)
        yield f"{holding(after - before, own, 'diff')} / {holding(after / before, own, 'ratio')}"


def gaps(case: Binary, runs: int) -> Iterator[str]:
    sample, truth = fe.evaluate(case.in_levels(10, max(runs // 5, 1), seeded())), true_values(case)
    found = sample.gaps("y", ["p", "mixed"], **across(case))
    for name in ACROSS:
        equal, mixed = (found.filter(metric=name, model=model) for model in ("p", "mixed"))
        gap = abs(truth[name][1] - truth[name][0])
        yield f"{percent(equal['gap_low'] > 0)} / {holding(gap, mixed, 'gap')}"


def true_rates(case: Ranked | Binary | Flights, threshold: Array) -> tuple[Array, Array]:
    """The population's precision and recall at each threshold. Both are NaN where it is."""
    if isinstance(case, Ranked):
        return case.precision_and_recall(threshold)
    population = case.population(seeded())
    scores, of_positives = (np.sort(f["p"]) for f in (population, population.filter("y")))
    flagged, hits = (len(s) - np.searchsorted(s, threshold) for s in (scores, of_positives))
    hits = np.where(np.isnan(threshold), np.nan, hits)
    return hits / np.maximum(flagged, 1), hits / len(of_positives)


def floors(floor: Floor, runs: int) -> Iterator[str]:
    """A floor on precision or on recall, with the other as the objective."""
    sample, names = fe.evaluate(floor.case.sample(runs, seeded())), ("precision", "recall")
    objective = names[floor.metric == "precision"]
    call: dict[str, Any] = {"maximize": objective, "at_least": {floor.metric: floor.floor}}
    for confidence in (None, 1 - ALPHA):
        table = sample.choose_threshold(
            "y", "p", by="run", weight=floor.case.weight, confidence=confidence, **call
        )
        threshold = table["threshold"].to_numpy()
        rates = true_rates(floor.case, np.where(threshold <= 1, threshold, np.nan))
        bounded, gained = rates if floor.metric == "precision" else rates[::-1]
        yield percent(bounded < floor.floor)
        yield f"{percent(~np.isnan(gained))} ({np.nan_to_num(gained).mean():.2f})"


def ece(case: Binary | Flights, runs: int) -> Iterator[str]:
    """The scores as they are, and then with their log-odds stretched a little and a lot."""
    rng = seeded()
    frames = case.population(rng), case.sample(runs, rng)
    for stretch in (1, 1.15, 1.5):
        population, sample = (
            fe.evaluate(f.with_columns(p=expit(stretch * logit(f["p"].to_numpy())))) for f in frames
        )
        truth = population.ece("y", "p", weight=case.weight)["ece"].item()
        is_calibrated = stretch == 1 and isinstance(case, Binary)
        found = sample.ece("y", "p", ci=0.95, by="run", weight=case.weight, cluster=case.cluster)
        yield covering(0 if is_calibrated else truth, found, "ece")


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    cases: Sequence[object]
    cells: Callable[[Any, int], Iterator[str]]


TABLES = [
    Table(
        "intervals: coverage (width)",
        COVERED,
        [*PLAIN, *WEIGHTED, *AUDITED, *CLUSTERED, *REAL],
        partial(binary_coverage, metrics=COVERED),
    ),
    Table(
        "KS and EER: coverage (width)",
        UNCLUSTERED,
        [*PLAIN[2::2], *WEIGHTED[1:], *AUDITED[:2]],
        partial(binary_coverage, metrics=UNCLUSTERED),
    ),
    Table(
        "bands and bins: coverage (width)",
        [
            *(f"{m} at {at}" for m in ("recall", "precision") for at in ("t / 3", "t", "2 t")),
            *(f"{which} bin" for which in ("low", "middle", "high")),
        ],
        [PLAIN[4], *WEIGHTED[1:], *AUDITED],
        bands,
    ),
    Table(
        "ECE: coverage (width)",
        ["scores as they are", "log-odds x 1.15", "log-odds x 1.5"],
        [PLAIN[4], PLAIN[6], *WEIGHTED[1:], AUDITED[0], REAL[2], Flights(rows=10_000)],
        ece,
    ),
    *(
        Table(
            f"{average} averages: coverage (width)",
            AVERAGED,
            cases,
            partial(average_coverage, average=average),
        )
        for average, cases in (("macro", CLASSES), ("weighted", CLASSES[1::2]))
    ),
    Table(
        "`compare` rejects: an equal model / a weaker one",
        TESTED,
        [*MIXED, PLAIN[1], PLAIN[5], WEIGHTED[2], CLUSTERED[0]],
        compare,
    ),
    Table(
        "finds a weaker model: `compare` / a permutation test",
        ["average_precision", "f1"],
        [Binary(12, 0.95, rows=200), Binary(30, 0.85, rows=200), Binary(30, 0.99, rows=200)],
        against_permutation,
    ),
    Table("`compare_groups` covers: the difference / the ratio", ACROSS, LEVELLED, group_coverage),
    Table("`gaps` among 10 levels: finds a false one / covers a true one", ACROSS, LEVELLED, gaps),
    Table(
        "floors",
        ["fails", "found (objective)", "fails with `confidence=0.95`", "found (objective)"],
        FLOORS,
        floors,
    ),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the rows whose name or title has this text")
    parser.add_argument("--runs", type=int, default=1000, help="samples drawn for each row")
    arguments = parser.parse_args()
    for table in TABLES:
        cases = [c for c in table.cases if arguments.only.lower() in f"{table.title} {c}".lower()]
        if cases:
            print_table_head(table.title, *table.columns)
        for case in cases:
            print_row(case, *table.cells(case, arguments.runs))


if __name__ == "__main__":
    main()
