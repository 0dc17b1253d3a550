"""The manual's recipes, on the data that could mislead them."""

import re

import polars as pl
from frames import ROOT

import frame_eval as fe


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
