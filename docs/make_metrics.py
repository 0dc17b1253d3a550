"""Writes reference/metrics.md from the registry: `python docs/make_metrics.py`."""

import inspect
import re
from pathlib import Path

from frame_eval.metrics.registry import REGISTRY, Metric

INTRODUCTION = """\
# Metrics

<!-- Made by make_metrics.py from the formulas' docstrings. -->

Name a metric in `metrics=`, or make it with its parameters: `fe.metrics.fbeta(2)` gives the column
`fbeta_2`. `fe.list_metrics()` is this catalogue as a frame. A metric is null where it is undefined,
and all but the totals are undefined on no rows. With weights, every count is a sum of weights.
For your own metrics, see [Custom metrics](analytics.md#custom-metrics).
"""
FAMILIES = {
    "count": "Count metrics: from the four cells at a threshold",
    "ranking": "Ranking metrics: from every threshold",
    "probability": "Probability metrics: for scores within [0, 1]",
    "multiclass": "Metrics for one label among several classes",
    "ordinal": "Metrics for one label among ordered classes",
    "multilabel": "Metrics for several labels an example",
}


def row(metric: Metric) -> str:
    notes = dict(re.findall(r"^(\w+): (.*)$", inspect.getdoc(metric.formula) or "", re.MULTILINE))
    parameters = [p.replace(annotation=p.empty) for p in metric.parameters.parameters.values()]
    name = metric.name + (f"({', '.join(map(str, parameters))})" if parameters else "")
    better = {True: ", higher is better", False: ", lower is better", None: ""}
    cells = [
        ", ".join(f"`{spelling}`" for spelling in (name, *metric.aliases)),
        metric.description,
        notes["Formula"],
        f"{metric.lower:g} to {metric.upper:g}".replace("inf", "∞")
        + better[metric.higher_is_better],
        notes.get("Undefined", ""),
        notes["Use"],
    ]
    return f"| {' | '.join(cells)} |\n"


def page() -> str:
    text = INTRODUCTION
    for family, title in FAMILIES.items():
        text += f"\n## {title}\n\n| name | meaning | formula | range | undefined when | use |\n"
        text += "|---|---|---|---|---|---|\n"
        text += "".join(row(metric) for metric in REGISTRY.values() if metric.family == family)
    return text


if __name__ == "__main__":
    (Path(__file__).parent / "reference/metrics.md").write_text(page(), encoding="utf-8")
