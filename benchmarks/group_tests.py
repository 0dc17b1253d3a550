"""False findings and power of the tests between groups. Run `python -m benchmarks.group_tests`.

Each run is one group of a large frame, and its p-values are adjusted within the run, at 5%. A
permutation test is stood in for by the statistic's own distribution over all the equal levels.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import stats
from scipy.special import expit, logit, ndtri

import frame_eval as fe
from benchmarks.harness import print_row, print_table_head

ALPHA = 0.05
FLIGHTS = Path(__file__).parents[1] / "examples" / "flights.parquet"
METRICS = ["roc_auc", "average_precision", "f1", "accuracy", "log_loss"]
ACROSS: dict[str, Any] = {"across": "g", "by": "run", "adjust": None}
P = pl.col("p_value")
Rows = Iterator[tuple[str, ...]]


def percent(found: Any) -> str:
    return f"{100 * np.mean(np.asarray(found)):.1f}"


def by_holm(table: pl.DataFrame) -> str:
    """The runs in which Holm's method finds anything."""
    return percent(table.group_by("run").agg((P * P.count() < ALPHA).any())["p_value"])


def by_bh(table: pl.DataFrame) -> str:
    """The runs in which Benjamini and Hochberg's method finds anything."""
    is_found = (P * pl.len() / P.rank("max") < ALPHA).any()
    return percent(table.group_by("run").agg(is_found)["p_value"])


def power(table: pl.DataFrame, level: float) -> str:
    return percent(table["p_value"].fill_null(1) < level)


def grid(**sizes: int) -> pl.DataFrame:
    """A row for each combination of the indices."""
    indices = np.indices(tuple(sizes.values()), np.int32).reshape(len(sizes), -1)
    return pl.DataFrame(dict(zip(sizes, indices, strict=True)))


def rare_errors(runs: int) -> Rows:
    """The false positive rate in 200 levels, of which the first may be bad."""
    rng, counted = np.random.default_rng(0), {"by": "run", "weight": fe.counts("c")}

    def tests(errors: Any, rows: Any) -> tuple[pl.DataFrame, pl.DataFrame, str]:
        levels, cells = grid(run=runs, g=200), [(1.0, errors), (0.0, rows - errors)]
        frame = pl.concat(levels.with_columns(y=0, p=p, c=count.ravel()) for p, count in cells)
        compared = frame.eval.compare_groups("y", "p", across="g", metrics="fpr", **counted)
        options = {
            "over": pl.col("g").cast(pl.String),
            "metric": "fpr",
            "min_class_count": 0,
            **counted,
        }
        # Each of these two has a limit on its size.
        parts = frame.with_columns(part=pl.col("run") // 50).partition_by("part")
        sliced = pl.concat(part.eval.slices("y", "p", **options) for part in parts)
        gaps = (part.eval.gaps("y", "p", across="g", metrics="fpr", **counted) for part in parts)
        return compared, sliced, percent(pl.concat(gaps)["gap_low"] > 0)

    for name, rows, rate, bad in (
        ("30 rows, 0.2% and 12%", np.full(200, 30), 0.002, 0.12),
        ("200 rows, 1% and 5%", np.full(200, 200), 0.01, 0.05),
        ("100 rows, 20% and 38%", np.full(200, 100), 0.2, 0.38),
        ("30 rows but one of 6,000, 0.2% and 12%", np.r_[[30] * 199, 6000], 0.002, 0.12),
    ):
        errors = rng.binomial(rows, rate, (runs, 200))
        equal = tests(errors, rows)
        errors[:, 0] = rng.binomial(rows[0], bad, runs)
        planted, rest = tests(errors, rows), errors[:, 1:].sum(1)
        tables = np.c_[errors[:, 0], rows[0] - errors[:, 0], rest, rows[1:].sum() - rest]
        fisher = np.array([stats.fisher_exact(table.reshape(2, 2)).pvalue for table in tables])
        yield (
            name,
            f"{by_holm(equal[0])} / {power(planted[0].filter(g=0), ALPHA / 200)}",
            f"{by_bh(equal[1])} / {power(planted[1].filter(slice='g = 0'), ALPHA / 200)}",
            f"{equal[2]} / {planted[2]}",
            percent(fisher < ALPHA / 200),
        )


def scored(rows: pl.DataFrame, prevalence: float, auc: Any, seed: int) -> pl.DataFrame:
    """Labels and normal scores. `auc` may be a number for each row."""
    rng, shift = np.random.default_rng(seed), 2**0.5 * ndtri(auc)
    y, top = rng.random(len(rows)) < prevalence, np.max(shift)
    score = rng.normal(size=len(rows)) + shift * (y - 0.5)
    return rows.with_columns(y=y, p=expit(top * score + logit(prevalence)))


def compared(frame: pl.DataFrame, **options: Any) -> list[pl.DataFrame]:
    """A table for each metric. Ranking metrics are not pooled, as in `slices`."""
    tables = (
        frame.eval.compare_groups("y", "p", metrics=metrics, pooled=pooled, **ACROSS, **options)
        for metrics, pooled in ((METRICS[:2], False), (METRICS[2:], True))
    )
    return pl.concat(tables).partition_by("metric")


def many_levels(runs: int) -> Rows:
    """Equal levels."""
    sizes = 2000 // np.arange(1, 51)
    unequal = grid(run=runs, g=50).select(pl.all().repeat_by(pl.Series(np.tile(sizes, runs))))
    for name, rows, prevalence, auc, options in (
        ("200 of 100 rows, AUC 0.8", grid(run=runs, g=200, row=100), 0.3, 0.8, {}),
        ("200 of 100 rows, AUC 0.99", grid(run=runs, g=200, row=100), 0.3, 0.99, {}),
        (
            "the same, lognormal weights (0.7)",
            grid(run=runs, g=200, row=100),
            0.3,
            0.99,
            {"weight": "w"},
        ),
        ("50 of 40 to 2,000 rows, AUC 0.85", unequal.explode(pl.all()), 0.1, 0.85, {}),
    ):
        weights = np.random.default_rng(1).lognormal(0, 0.7, len(rows))
        frame = scored(rows, prevalence, auc, 0).with_columns(w=weights)
        yield name, *map(by_holm, compared(frame, **options))


def one_weak_level(runs: int) -> Rows:
    """20 levels of 200 rows, with 40 positives."""
    rows = grid(run=runs, g=20, row=200)
    for usual, weak in ((0.85, 0.72), (0.97, 0.9)):
        equal = compared(scored(rows, 0.2, usual, 0))
        planted = compared(scored(rows, 0.2, np.where(rows["g"] == 0, weak, usual), 1))
        cells = []
        for null, table in zip(equal, planted, strict=True):
            low, high = np.quantile(null["diff"].drop_nulls(), [ALPHA / 40, 1 - ALPHA / 40])
            first = table.filter(g=0)
            exact = percent(~first["diff"].is_between(low, high).fill_null(True))
            cells.append(f"{by_holm(null)} / {power(first, ALPHA / 20)} / {exact}")
        yield f"AUC {usual} and {weak}", *cells


def few_clusters(runs: int) -> Rows:
    """Two levels, with 60 rows of each cluster. The t test is on the clusters' own values."""
    rng, metrics = np.random.default_rng(0), ["roc_auc", "accuracy", "log_loss"]
    for clusters, is_shared, gain in ((8, True, 0.4), (8, False, 0.7), (20, True, 0.25)):
        rows, cells = grid(run=runs, g=2, day=clusters, row=60), []
        skill = rng.normal(1.4, 0.5, (runs, 1 if is_shared else 2, clusters))
        skill = (skill + rng.normal(0, 0.1, (runs, 2, clusters))).repeat(60)
        rows = rows.with_columns(day=pl.col("day") + (0 if is_shared else clusters) * pl.col("g"))
        for step in (0, gain):
            y = rng.random(len(rows)) < 0.4
            score = rng.normal(size=len(y)) + (skill + step * rows["g"].to_numpy()) * (y - 0.5)
            frame = rows.with_columns(y=y, p=expit(1.4 * score)).eval
            options = {"metrics": metrics, "cluster": "day", "reference": 0, **ACROSS}
            tables = frame.compare_groups("y", "p", **options).partition_by("metric")
            cells.append([power(table, ALPHA) for table in tables])
        values = frame.metrics("y", "p", by=["run", "g", "day"], metrics=metrics)[
            metrics
        ].to_numpy()
        sides = values.reshape(runs, 2, clusters, -1).swapaxes(0, 1)
        p = (stats.ttest_rel if is_shared else stats.ttest_ind)(*sides, axis=1).pvalue
        cells.append([percent(column < ALPHA) for column in p.T])
        name = f"{clusters} in {'both levels' if is_shared else 'each level'}"
        yield name, *map(" / ".join, zip(*cells, strict=True))


def real_days(runs: int) -> Rows:
    """Days of flights, drawn at random. No level differs."""
    rng = np.random.default_rng(0)
    days = pl.read_parquet(FLIGHTS).group_by("date").agg(y="late", p="p_weather").sort("date")
    for name, count, is_shared in (
        ("10 in all 5 levels", 10, True),
        ("10 in each of 5 levels", 50, False),
    ):
        rows = grid(run=runs, day=count).hstack(days[rng.integers(0, len(days), runs * count)])
        rows = rows.explode("y", "p")
        rows = rows.with_columns(
            g=rng.integers(0, 5, len(rows)) if is_shared else pl.col("day") % 5
        )
        yield name, *map(by_holm, compared(rows, cluster="day", threshold=0.3))


def drift(runs: int) -> Rows:
    """Stable periods against a reference, and then periods whose logits have all risen."""
    rng, flights = np.random.default_rng(0), pl.read_parquet(FLIGHTS)
    flights = flights.sort(flights.columns).select("date", p="p_weather")
    days = flights.group_by("date", maintain_order=True).agg("p").drop("date")

    def periods(reference: int, size: int, count: int) -> pl.DataFrame:
        period = np.r_[np.zeros(reference, int), np.arange(1, count + 1).repeat(size)]
        return grid(run=runs, unit=len(period)).with_columns(g=np.tile(period, runs))

    def drawn(source: pl.DataFrame, units: pl.DataFrame) -> pl.DataFrame:
        return units.with_columns(source["p"].gather(rng.integers(0, len(source), len(units))))

    rows = drawn(flights, periods(6500, 100, 100))
    rows = rows.with_columns(w=rng.lognormal(0, 1, len(rows)))
    users = drawn(flights, periods(2000, 33, 100))
    users = pl.concat([users] * 3).with_columns(pl.col("p") * rng.uniform(0.95, 1, 3 * len(users)))
    panel = drawn(flights, grid(run=runs, unit=200)).join(grid(g=21), how="cross")
    panel = panel.with_columns(
        p=expit(logit(panel["p"].to_numpy()) + rng.normal(0, 0.2, len(panel)))
    )
    edges, clustered = {"bins": np.linspace(0, 1, 11)}, {"cluster": "unit"}
    for name, frame, shift, options in (
        ("100 periods of 100 flights", rows, 0.3, {}),
        ("the same, edges 0.1 apart", rows, 0.3, edges),
        ("the same, lognormal weights (1)", rows, 0.5, {"weight": "w"}),
        ("the same, with edges and weights", rows, 0.5, {"weight": "w", **edges}),
        ("100 periods of 33 users with 3 rows", users, 0.5, clustered),
        ("20 periods of the same 200 users", panel, 0.25, clustered),
        (
            "100 single days, against 60",
            drawn(days, periods(60, 1, 100)).explode("p"),
            1.5,
            clustered,
        ),
        (
            "20 weeks of 7 days, against 60",
            drawn(days, periods(60, 7, 20)).explode("p"),
            0.6,
            clustered,
        ),
    ):
        moved = frame.filter(pl.col("g") <= 10)
        moved = moved.with_columns(
            p=expit(logit(moved["p"].to_numpy()) + shift * (moved["g"] > 0).to_numpy())
        )
        null, table = (f.eval.drift("p", reference=0, **ACROSS, **options) for f in (frame, moved))
        exact = table["psi"] > null["psi"].quantile(1 - ALPHA / 10)
        yield name, by_holm(null), power(table, ALPHA / 10), percent(exact)


# Each table's title, columns, rows and number of runs.
TABLES: list[tuple[str, list[str], Callable[[int], Rows], int]] = [
    (
        "200 levels: false / found",
        ["`compare_groups`", "`slices`", "`gaps`", "Fisher's test finds"],
        rare_errors,
        200,
    ),
    ("equal levels: false", METRICS, many_levels, 200),
    ("one weak level of 20: false / found / by permutation", METRICS, one_weak_level, 500),
    (
        "clusters: false / found / by a t test",
        ["roc_auc", "accuracy", "log_loss"],
        few_clusters,
        1000,
    ),
    ("days of flights as clusters: false", METRICS, real_days, 300),
    ("`drift`", ["false", "found", "by permutation"], drift, 200),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the tables whose title has this text")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the number of runs")
    arguments = parser.parse_args()
    for title, columns, rows, runs in TABLES:
        if arguments.only in title:
            print_table_head(title, *columns)
            for row in rows(max(round(runs * arguments.scale), 2)):
                print_row(*row)


if __name__ == "__main__":
    main()
