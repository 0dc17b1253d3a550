"""The manual's recipes, on the data that could mislead them."""

import re

import polars as pl
import pytest
from frames import ROOT, as_kind

import frame_eval as fe


def test_the_gate_stops_a_worse_challenger_and_too_few_rows(monkeypatch):
    monkeypatch.chdir(ROOT)
    page, names = (ROOT / "docs/recipes.md").read_text("utf-8"), {}
    setup, *recipes = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(setup + next(code for code in recipes if "def gate" in code), names)
    gate, flights = names["gate"], names["flights"]
    with pytest.raises(SystemExit, match="p_schedule may be worse"):
        gate(flights, champion="p_weather", challenger="p_schedule")
    with pytest.raises(SystemExit):
        gate(flights.gather_every(2000), champion="p_schedule", challenger="p_weather")
    undefined = flights.filter(late=0).head(50).select("late", "p_schedule", "p_weather", date=1)
    for kind in ("polars", "pandas"):
        with pytest.raises(SystemExit):
            gate(as_kind(undefined, kind), champion="p_schedule", challenger="p_weather")


def test_the_search_recipe_drops_unjudged_queries_and_repeated_documents():
    recipe = re.search(
        r"```python\n(.*?)```", (ROOT / "docs/retrieval.md").read_text("utf-8"), re.S
    )
    names = {
        "judged": pl.DataFrame({"query": 1, "doc": ["a", "b"], "relevant": True}),
        "results": pl.DataFrame(
            {"query": [1, 1, 1, 2], "doc": list("axaa"), "score": [1, 2, 3, 4]}
        ),
    }
    exec(re.sub(r"(?m)^\w+ = pl.DataFrame.*", "", recipe[1]), names)
    metrics = {"p": fe.metrics.precision_at_k(1), "r": fe.metrics.recall_at_k(3)}
    options = {"metrics": metrics, "per": "query", "missing": "unretrieved"}
    found = names["rows"].eval.metrics("relevant", "score", **options)
    assert found.select("n_units", "p", "r").row(0) == (1, 1.0, 0.5)
