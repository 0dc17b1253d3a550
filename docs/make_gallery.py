"""Draw the pictures of the manual: `python docs/make_gallery.py [folder]`."""

import sys
from pathlib import Path

import altair as alt
import numpy as np
import polars as pl
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

import frame_eval as fe

DOCS = Path(__file__).parent


def digit_predictions() -> pl.DataFrame:
    """A model trained on few digits, so that it has mistakes to show."""
    pixels, digits = load_digits(return_X_y=True)
    model = LogisticRegression(max_iter=1000).fit(pixels[:300] / 16, digits[:300])
    return pl.DataFrame({"digit": digits[300:], "guess": model.predict(pixels[300:] / 16)})


def rare_event() -> pl.DataFrame:
    """About 0.2% positives, with calibrated scores and overconfident ones."""
    rng = np.random.default_rng(0)
    odds = np.exp(rng.normal(-7.5, 1.6, 200_000))
    bold = odds**1.5 * 25
    p = odds / (1 + odds)
    return pl.DataFrame({"y": rng.random(len(p)) < p, "calibrated": p, "bold": bold / (1 + bold)})


def charts() -> dict[str, alt.TopLevelMixin]:
    flights = pl.read_parquet(DOCS.parent / "examples" / "flights.parquet")
    plot, first_weeks = flights.eval.plot, flights["date"].unique().sort().head(21)
    models = fe.models({"Schedule only": "p_schedule", "With weather": "p_weather"})
    week = pl.col("date").dt.truncate("1w").alias("week")
    summer = flights.select(week).to_series().unique().sort().head(9)
    # As in monitor.md, most morning flights are cut from October on.
    month = pl.col("date").dt.month().alias("month")
    is_cut = (month >= 10) & (pl.col("hour") < 13) & (pl.int_range(pl.len()) % 5 > 0)
    shift = {"across": month, "reference": [7, 8], "over": "hour", "metric": "log_loss"}
    gallery = {
        "roc": plot.roc("late", models),
        "pr": plot.pr("late", models, threshold=0.3),
        "det": plot.det("late", models),
        "calibration": plot.calibration("late", models),
        "confusion": digit_predictions().eval.plot.confusion("digit", prediction="guess"),
        "thresholds": plot.thresholds("late", "p_weather"),
        "net_benefit": plot.thresholds("late", models, metrics="net_benefit"),
        "cost": plot.thresholds("late", models, metrics=fe.metrics.cost(1, 5), threshold=0.7),
        "scores": plot.scores("late", "p_weather", threshold=0.3),
        "gains": plot.gains("late", models),
        "metrics": plot.metrics("late", models, by="carrier"),
        "trend": plot.trend("late", models, time="date", reference=first_weeks),
        "compare": plot.compare("late", models, by="origin"),
        "compare_groups": plot.compare_groups("late", "p_weather", across="carrier", pooled=False),
        "drift": plot.drift(models, across=week, reference=summer, cluster="date"),
        "explain_change": flights.filter(~is_cut).eval.plot.explain_change(
            "late", "p_weather", **shift
        ),
        "rare": rare_event().eval.plot.calibration("y", ["calibrated", "bold"]),
    }
    overview = alt.hconcat(gallery["roc"], gallery["calibration"], gallery["metrics"], spacing=36)
    overview = overview.resolve_scale(color="independent")
    return gallery | {"overview": overview.configure_legend(orient="bottom", direction="vertical")}


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else DOCS / "gallery"
    for name, chart in charts().items():
        chart.save(folder / f"{name}.png")
