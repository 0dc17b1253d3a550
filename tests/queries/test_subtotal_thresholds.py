"""Under a table of thresholds with no row for a subtotal, each case keeps its group's threshold."""

import polars as pl
import pytest
from frames import call
from samples import CLASSES, MULTILABEL, binary, long, several

import frame_eval as fe

CELLS = ["tp", "fp", "fn", "tn"]
LAYOUTS = {
    "binary": (lambda: binary().drop_nulls("g"), "y", "p", {}),
    "long": (long, "y", "p", {"class_col": "kind", "average": None}),
    "multilabel": (
        lambda: several().with_columns(is_fox=pl.col("guess") == "fox"),
        MULTILABEL,
        CLASSES,
        {"average": None},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_subtotal_sums_the_cells_of_its_groups(kind, layout):
    data, label, score, options = LAYOUTS[layout]
    chosen = data().eval.choose_threshold(label, score, by="g", maximize="accuracy", **options)
    saved = pl.read_csv(chosen.write_csv().encode()).drop_nulls("threshold")
    assert saved["threshold"].n_unique() > 1
    options = {**options, "by": fe.rollup("g"), "threshold": saved, "metrics": CELLS}
    found = pl.DataFrame(call(data(), kind, "metrics", label, score, **options))
    classes = "class_label" if layout != "binary" else pl.lit(0)
    total, of_groups = (
        rows.group_by(classes, maintain_order=True).agg(pl.col(CELLS).sum()).sort(pl.first())
        for rows in (found.filter(grouping_id=1), chosen)
    )
    assert total.rows() == of_groups.rows()
