"""Do intervals cover, and do tests hold their level? Run `python -m benchmarks.simulation`.

Each run is one group of a large frame. Groups of one call share their resamples, so the runs are
spread over several calls with different seeds.
"""

import numpy as np
import polars as pl
from scipy.special import expit, ndtr

import frame_eval as fe
from benchmarks.harness import print_row, print_table_head

RUNS, CALLS = 2000, 10
METRICS = ["roc_auc", "average_precision", "f1", "log_loss", "brier"]
rng = np.random.default_rng(0)


def sample(
    rows: int, runs: int, shift: float = -1.0, cluster_size: int = 1, rng: np.random.Generator = rng
) -> pl.DataFrame:
    """Calibrated scores p, and two equally noisy copies a and b. Clusters share part of both
    the signal and the luck of the label."""
    total = rows * runs
    cluster = np.arange(total) // cluster_size

    def partly_shared() -> np.ndarray:
        return (rng.standard_normal(total) + rng.standard_normal(cluster[-1] + 1)[cluster]) / 2**0.5

    logit = shift + 1.5 * partly_shared()
    noisy = {name: expit(logit + rng.standard_normal(total)) for name in "ab"}
    y = ndtr(partly_shared()) < expit(logit)
    return pl.DataFrame(
        {"run": np.arange(total) // rows, "user": cluster, "y": y, "p": expit(logit), **noisy}
    )


def coverage(
    name: str, rows: int, shift: float = -1.0, size: int = 1, cluster: str | None = None
) -> None:
    truth = fe.evaluate(sample(5_000_000, 1, shift)).metrics("y", "p", metrics=METRICS)
    found = pl.concat(
        fe.evaluate(sample(rows, RUNS // CALLS, shift, size)).metrics(
            "y", "p", by="run", metrics=METRICS, ci=0.95, cluster=cluster, seed=seed, progress=False
        )
        for seed in range(CALLS)
    )
    covered = (
        pl.lit(truth[m].item()).is_between(f"{m}_low", f"{m}_high").alias(m) for m in METRICS
    )
    print_row(
        name,
        f"{found['n_pos'].mean():.0f}",
        *(f"{x:.1%}" for x in found.select(covered).mean().row(0)),
    )


def false_alarms_of_compare() -> None:
    found = pl.concat(
        fe.evaluate(sample(500, RUNS // CALLS)).compare(
            "y", ["a", "b"], by="run", metrics=METRICS, seed=seed, progress=False
        )
        for seed in range(CALLS)
    )
    rates = found.group_by("metric", maintain_order=True).agg((pl.col("p_value") < 0.05).mean())
    print_row("`compare` rejects equal models, 500 rows", *(f"{x:.1%}" for x in rates["p_value"]))


def false_alarms_of_delong() -> None:
    """With no resampling, ten times the runs are cheap."""
    own = np.random.default_rng(0)
    found = pl.concat(
        fe.evaluate(sample(500, 5000, rng=own)).compare("y", ["a", "b"], by="run", metrics="auc")
        for _ in range(4)
    )
    print_row("the same, 20,000 runs", f"{(found['p_value'] < 0.05).mean():.1%}", *[""] * 4)


def slices_found(planted: bool, runs: int) -> None:
    hits = np.zeros(len(METRICS))
    for seed in range(runs):
        frame = sample(3000, 1).with_columns(
            region=rng.integers(5, size=3000), plan=rng.integers(3, size=3000), age=rng.random(3000)
        )
        if planted:
            frame = frame.with_columns(
                p=pl.when(region=0, plan=0).then(pl.col("p").shuffle(seed)).otherwise("p")
            )
        for m, metric in enumerate(METRICS):
            table = fe.evaluate(frame).slices(
                "y",
                "p",
                over=["region", "plan", "age"],
                metric=metric,
                resamples=200,
                seed=seed,
                progress=False,
            )
            worse = table.filter(verdict="worse")["slice"]
            hits[m] += "region = 0, plan = 0" in worse if planted else len(worse) > 0
    what = "finds a planted slice of 200 rows" if planted else "reports any of 59 false slices"
    print_row(f"`slices` {what} ({runs} runs)", *(f"{x:.1%}" for x in hits / runs))


if __name__ == "__main__":
    print_table_head("coverage of 95% intervals", "positives", *METRICS)
    coverage("500 rows", 500)
    coverage("100 clusters of 10 rows, with `cluster=`", 1000, size=10, cluster="user")
    coverage("the same, without", 1000, size=10)
    coverage("20 clusters of 25 rows, with `cluster=`", 500, size=25, cluster="user")
    coverage("500 rows, few positives", 500, shift=-4.9)

    print_table_head("tests at 5%", *METRICS)
    false_alarms_of_compare()
    false_alarms_of_delong()
    slices_found(planted=False, runs=300)
    slices_found(planted=True, runs=50)

    sizes = [50, 200, 1000, 10_000]
    print_table_head("rows", *map(str, sizes))
    means = (fe.evaluate(sample(n, 200)).ece("y", "p", by="run")["ece"].mean() for n in sizes)
    print_row("mean `ece` of a perfectly calibrated model", *(f"{mean:.3f}" for mean in means))
