"""Intervals under sampling weights that depend on the label or on the score."""

import numpy as np
import polars as pl
import pytest
from frames import call
from scipy import special, stats


def cells(*rows_and_weights):
    """A frame from the rows and the weight of each of tp, fp, fn and tn."""
    kinds = [(True, 0.9), (False, 0.9), (True, 0.1), (False, 0.1)]
    rows = [
        (*kind, w) for kind, (n, w) in zip(kinds, rows_and_weights, strict=True) for _ in range(n)
    ]
    return pl.DataFrame(rows, schema={"y": bool, "p": float, "w": float}, orient="row")


def mapped_wilson(successes, failures):
    """Wilson's interval for the rows, with each end reweighted."""
    (x, a), (y, b) = successes, failures
    ends = stats.binomtest(x, x + y).proportion_ci(method="wilson")
    return pytest.approx([a * end / (a * end + b * (1 - end)) for end in ends])


def ends(table, name, row=0):
    return [table[f"{name}_low"][row], table[f"{name}_high"][row]]


@pytest.mark.parametrize(
    "design",
    [
        [(40, 1), (30, 1), (3, 50), (60, 50)],
        [(40, 1), (30, 1), (0, 50), (60, 50)],
        [(40, 1), (0, 1), (3, 50), (60, 50)],
        [(40, 1), (6, 20), (9, 1), (60, 20)],
        [(40, 1), (6, 20), (0, 1), (60, 20)],
        [(40, 1), (0, 20), (9, 1), (60, 20)],
        [(40, 1), (6, 4), (2, 10), (60, 40)],
    ],
    ids=str,
)
def test_one_weight_in_each_cell_gives_wilson_on_the_rows(design, kind):
    frame, (tp, fp, fn, tn) = cells(*design), design
    options = {"weight": "w", "ci": 0.95}
    point = call(frame, kind, "metrics", "y", "p", metrics=["recall", "precision"], **options)
    band = call(frame, kind, "sweep", "y", "p", metrics=["recall", "precision"], **options)
    for table in (point, band):
        assert ends(table, "precision") == mapped_wilson(tp, fp)
        if fp[0] or fn[1] == 1:  # with no false positive, the sample does not show the design
            assert ends(table, "recall") == mapped_wilson(tp, fn)
    bins = call(frame, kind, "calibration", "y", "p", **options)
    assert ends(bins, "observed", 0) == mapped_wilson(fn, tn)
    assert ends(bins, "observed", 1) == mapped_wilson(tp, fp)


def test_the_interval_of_a_cell_is_in_units_of_its_own_weight():
    """A heavy cell of no rows reaches z² rows, as does the score interval of a Poisson count."""
    found = cells((40, 1), (30, 1), (0, 50), (60_000, 50)).eval.metrics(
        "y", "p", metrics="fn", weight="w", ci=0.95
    )
    assert ends(found, "fn") == pytest.approx([0, 50 * stats.norm.ppf(0.975) ** 2], rel=1e-3)


@pytest.mark.parametrize("rate", [0.03, 0.1])
def test_bands_and_floors_hold_when_all_alerts_and_few_other_rows_are_labelled(rate):
    rng, runs, rows = np.random.default_rng(1), 1000, 2000
    y = rng.random(runs * rows) < 0.15
    score = rng.standard_normal(len(y)) + 2.5 * y
    chance = np.where(score >= 1.5, 1, rate)
    frame = pl.DataFrame({"run": np.arange(len(y)) // rows, "y": y, "s": score, "w": 1 / chance})
    sample = frame.filter(rng.random(len(y)) < chance).eval
    options = {"by": "run", "weight": "w"}
    band = sample.sweep("y", "s", thresholds=[1, 1.5, 2], metrics="recall", ci=0.95, **options)
    truth = special.ndtr(2.5 - band["threshold"].to_numpy())
    covers = (band["recall_low"].to_numpy() <= truth) & (truth <= band["recall_high"].to_numpy())
    assert covers.reshape(runs, 3).mean(axis=0).min() > 0.91
    chosen = sample.choose_threshold(
        "y", "s", maximize="precision", at_least={"recall": 0.75}, confidence=0.95, **options
    )
    assert (special.ndtr(2.5 - chosen["threshold"].to_numpy()) < 0.75).mean() < 0.06


def test_a_classic_band_is_at_the_effective_size_of_its_class():
    frame = cells((40, 1), (30, 1), (3, 50), (60, 50))
    found = frame.eval.roc("y", "p", weight="w", ci=0.95, interval="classic")
    trials, share = 190**2 / (40 + 3 * 50**2), 40 / 190
    for end in ends(found, "tpr", 1):  # each end is z of its own standard errors away
        distance = abs(end - share) / np.sqrt(end * (1 - end) / trials)
        assert distance == pytest.approx(stats.norm.ppf(0.975))


def test_ks_and_eer_allow_for_heavy_misses_that_were_not_sampled():
    """One more miss of weight 50 is likely enough here that each interval must reach its value."""
    names, options = ["ks", "eer"], {"weight": "w"}
    sampled, with_miss = (cells((200, 1), (30, 1), (k, 50), (60, 50)) for k in (0, 1))
    found = sampled.eval.metrics("y", "p", metrics=names, ci=0.95, **options)
    moved = with_miss.eval.metrics("y", "p", metrics=names, **options)
    for name in names:
        low, high = ends(found, name)
        assert low < moved[name].item() < high, name


def test_a_loss_allows_for_as_few_positives_as_the_heavy_rows_imply():
    """200 positives are 4 rows of weight 50, so the upper end is about exp(z √2 / 4) times it."""
    frame = cells((200, 1), (300, 1), (0, 50), (600, 50))
    frame = frame.with_columns(pl.col("p").replace(0.1, 1e-6))
    found = frame.eval.brier("y", "p", weight="w", ci=0.95)
    assert found["brier_high"].item() / found["brier"].item() == pytest.approx(2.0, rel=0.05)
