"""The limits on cells count every row of the result."""

import numpy as np
import polars as pl
import pytest

import frame_eval as fe
from frame_eval.engines.local import execute

ROWS = np.arange(60)
FRAME = pl.DataFrame(
    {"g": ROWS % 2, "h": ROWS % 3, "y": ROWS % 5, "a": ROWS // 12, "b": ROWS // 6 % 5}
).with_columns(hit=pl.col("y") > 2, p=ROWS / 60, q=1 - ROWS / 60)
LONG = {"label": "hit", "score": ["p", "q"], "class_col": "y"}
CALLS = {
    "confusion": ("confusion", {"label": "y", "prediction": ["a", "b"]}),
    "long confusion": ("confusion", LONG),
    "classes": ("f1", {"label": "y", "prediction": ["a", "b"], "average": None}),
    "thresholds": ("sweep", {"label": "hit", "score": ["p", "q"], "thresholds": [0.2, 0.5, 0.7]}),
    "long thresholds": ("sweep", LONG | {"thresholds": [0.2, 0.5]}),
}


@pytest.mark.parametrize("by", [None, "g", fe.cube("g", "h")], ids=["whole", "key", "cube"])
@pytest.mark.parametrize("name", CALLS)
def test_the_limit_is_on_the_rows_of_all_models_and_subtotals(name, by, monkeypatch):
    method, options = CALLS[name]
    limit = "MAX_CONFUSION_CELLS" if method == "confusion" else "MAX_CELLS"

    def rows():
        return getattr(FRAME.eval, method)(by=by, **options).height

    cells = rows()
    monkeypatch.setattr(execute, limit, cells)
    assert rows() == cells
    monkeypatch.setattr(execute, limit, cells - 1)
    with pytest.raises(fe.EvalError, match=rf"needs {cells} cells \(2 models x "):
        rows()


def test_an_average_over_every_class_of_every_group_is_limited_too():
    frame = pl.DataFrame({"id": range(4000)})
    with pytest.raises(fe.EvalError, match="4,000 groups x 4,000 classes"):
        frame.eval.specificity("id", prediction="id", by="id", average="micro")
