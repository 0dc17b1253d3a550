"""Synthetic and real samples for the simulation. Each run is one group of a large frame."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import numpy.typing as npt
import polars as pl
from scipy.special import expit, logit, ndtri, softmax

Array = npt.NDArray[np.float64]

# The true value of a metric is its value on this many rows, or on this many scores of classes.
POPULATION_ROWS, POPULATION_SCORES = 1_000_000, 3_000_000
FLIGHTS = Path(__file__).parents[1] / "examples" / "flights.parquet"


@dataclass(frozen=True)
class Binary:
    """`positives` is their mean number in a run; `auc` is that of plain, normal scores."""

    positives: int
    auc: float
    rows: int = 400
    shape: Literal["normal", "tied", "skewed", "look-alike"] = "normal"
    weight_spread: float = 0
    negative_weight: float = 1
    clusters: int = 0
    # Every row that `p` flags at `threshold` is labelled, and this share of the rest.
    labelled: float = 1

    def __str__(self) -> str:
        parts = [f"{self.positives} positives in {self.rows}", f"AUC {self.auc}"]
        if self.shape != "normal":
            parts.append(self.shape)
        if self.weight_spread:
            parts.append(f"lognormal weights ({self.weight_spread})")
        if self.negative_weight != 1:
            parts.append(f"negatives weighted {self.negative_weight}")
        if self.clusters:
            parts.append(f"{self.clusters} clusters")
        if self.labelled < 1:
            parts.append(f"all alerts and {self.labelled:.0%} of the rest labelled")
        return ", ".join(parts)

    @property
    def weight(self) -> str | None:
        return "w" if self.weight_spread or self.negative_weight != 1 or self.labelled < 1 else None

    @property
    def cluster(self) -> str | None:
        return "user" if self.clusters else None

    def sample(self, runs: int, rng: np.random.Generator) -> pl.DataFrame:
        """Labels `y`, two equally good models `p` and `twin`, and a `weaker` one."""
        size = runs * self.rows
        user = self._users(runs, rng)

        def noise(shared: float) -> Array:
            own = rng.standard_normal(size)
            if not self.clusters:
                return own
            common = rng.standard_normal(runs * self.clusters)[user]
            return np.asarray(np.sqrt(shared) * common + np.sqrt(1 - shared) * own)

        share = self.positives / self.rows
        y = noise(0.1) < ndtri(share)
        stands_out = y & (rng.random(size) > 0.1) if self.shape == "look-alike" else y
        difficulty = noise(0.3)

        def model(gap: float) -> Array:
            x = 0.8 * difficulty + 0.6 * noise(0.3)
            if self.shape == "skewed":
                x = np.expm1(0.4 * x) / 0.45
            x = x + gap * stands_out
            if self.shape == "tied":
                x = np.round(2 * x) / 2
            log_odds = gap * (x - gap / 2) + logit(share) - np.log(self.negative_weight)
            return np.asarray(expit(np.clip(log_odds, -20, 20)))

        gap = np.sqrt(2) * ndtri(self.auc)
        weight = rng.lognormal(0, self.weight_spread, size) * np.where(y, 1, self.negative_weight)
        frame = pl.DataFrame(
            {"run": np.arange(size) // self.rows, "user": user, "y": y, "w": weight}
            | {"p": model(gap), "twin": model(gap), "weaker": model(0.7 * gap)}
        )
        if self.labelled == 1:
            return frame
        chance = np.where(frame["p"].to_numpy() >= self.threshold, 1, self.labelled)
        return frame.with_columns(w=weight / chance).filter(rng.random(size) < chance)

    def in_levels(self, levels: int, runs: int, rng: np.random.Generator) -> pl.DataFrame:
        """Each run has this many levels of the scenario's size, and its clusters span them all.

        The model `mixed` is `weaker` in level 1, and `p` elsewhere.
        """
        larger = replace(self, positives=self.positives * levels, rows=self.rows * levels)
        frame = larger.sample(runs, rng)
        frame = frame.with_columns(level=rng.integers(levels, size=len(frame)))
        return frame.with_columns(mixed=pl.when(level=1).then("weaker").otherwise("p"))

    def population(self, rng: np.random.Generator) -> pl.DataFrame:
        # Clusters and random weights leave the true values alone, and would only add noise.
        plain = replace(self, clusters=0, weight_spread=0, labelled=1)
        return plain.sample(POPULATION_ROWS // self.rows, rng)

    @property
    def threshold(self) -> float:
        """A cut at three times the odds of a positive, so that rare positives are flagged too."""
        odds = 3 * self.positives / (self.rows - self.positives) / self.negative_weight
        return odds / (1 + odds)

    def _users(self, runs: int, rng: np.random.Generator) -> npt.NDArray[np.int64]:
        """Each row's cluster, of lognormal sizes. No two runs share one."""
        if not self.clusters:
            return np.arange(runs * self.rows)
        shares = softmax(rng.normal(0, 0.7, (runs, self.clusters)), axis=1)
        sizes = 1 + rng.multinomial(self.rows - self.clusters, shares)
        return np.repeat(np.arange(sizes.size), sizes.ravel())


@dataclass(frozen=True)
class Flights:
    """Draws, with replacement, of real flights or of whole days. All flights are the population."""

    rows: int = 0
    days: int = 0
    weight = None
    threshold = 0.3

    def __str__(self) -> str:
        return f"{self.days} real days as clusters" if self.days else f"{self.rows} real flights"

    @property
    def cluster(self) -> str | None:
        return "user" if self.days else None

    def population(self, rng: np.random.Generator) -> pl.DataFrame:
        flights = pl.read_parquet(FLIGHTS)
        return flights.select(y="late", p="p_weather", day=pl.col("date").rank("dense") - 1)

    def sample(self, runs: int, rng: np.random.Generator) -> pl.DataFrame:
        flights = self.population(rng)
        if not self.days:
            drawn = flights[rng.integers(len(flights), size=runs * self.rows)]
            return drawn.with_columns(run=np.arange(len(drawn)) // self.rows)
        user = np.arange(runs * self.days)
        day = rng.integers(flights["day"].n_unique(), size=len(user), dtype=np.uint32)
        return pl.DataFrame({"run": user // self.days, "user": user, "day": day}).join(
            flights, "day"
        )


@dataclass(frozen=True)
class Classes:
    """`sizes` is each class's mean number of positives in a run."""

    sizes: tuple[int, ...]
    gap: float
    multilabel: bool = False

    def __str__(self) -> str:
        kind = "labels" if self.multilabel else "classes"
        sizes = " to ".join(map(str, sorted({min(self.sizes), max(self.sizes)})))
        return f"{len(self.sizes)} {kind} of {sizes} positives, {self.gap} SD apart"

    @property
    def scores(self) -> dict[int, str]:
        return {c: f"p{c}" for c in range(len(self.sizes))}

    @property
    def label(self) -> str | dict[int, str]:
        return {c: f"y{c}" for c in self.scores} if self.multilabel else "y"

    def sample(self, runs: int, rng: np.random.Generator) -> pl.DataFrame:
        rows, count = sum(self.sizes), len(self.sizes)
        shares, size = np.array(self.sizes) / rows, runs * rows
        noise = rng.standard_normal((size, count))
        if self.multilabel:
            # A row's labels tend to come together.
            leaning = 0.6 * rng.standard_normal((size, 1)) + 0.8 * rng.standard_normal(noise.shape)
            has = leaning < ndtri(shares)
            p = expit(self.gap * (noise + self.gap * (has - 0.5)) + logit(shares))
            labels = {f"y{c}": has[:, c] for c in self.scores}
        else:
            y = rng.choice(count, size, p=shares)
            has = np.equal.outer(y, np.arange(count))
            p = softmax(self.gap * (noise + self.gap * has) + np.log(shares), axis=1)
            labels = {"y": y}
        scores = {name: p[:, c] for c, name in self.scores.items()}
        return pl.DataFrame({"run": np.arange(size) // rows, **labels, **scores})

    def population(self, rng: np.random.Generator) -> pl.DataFrame:
        return self.sample(POPULATION_SCORES // (sum(self.sizes) * len(self.sizes)), rng)


@dataclass(frozen=True)
class Ranked:
    """Uniform scores. The chance of a positive is `top` at a score of 1 and falls in a line to
    `middle` at 0.5; below that it is 0.05. So the precision of any threshold is known."""

    top: float
    middle: float
    rows: int
    weight_spread: float = 0

    @property
    def weight(self) -> str | None:
        return "w" if self.weight_spread else None

    def __str__(self) -> str:
        name = f"{self.rows} rows, positives {self.top:.2%} at the top, {self.middle:.2%} midway"
        return f"{name}, lognormal weights ({self.weight_spread})" if self.weight_spread else name

    def sample(self, runs: int, rng: np.random.Generator) -> pl.DataFrame:
        size = runs * self.rows
        p = rng.random(size)
        chance = np.interp(p, [0.5, 1], [self.middle, self.top], left=0.05)
        return pl.DataFrame(
            {"run": np.arange(size) // self.rows, "y": rng.random(size) < chance, "p": p}
            | {"w": rng.lognormal(0, self.weight_spread, size)}
        )

    def precision_and_recall(self, threshold: Array) -> tuple[Array, Array]:
        def positives_above(cut: Array) -> Array:
            upper = np.minimum(1 - cut, 0.5)
            return upper * (self.top - (self.top - self.middle) * upper) + 0.05 * (1 - cut - upper)

        found = positives_above(threshold)
        return found / (1 - threshold), found / positives_above(np.zeros(1))
