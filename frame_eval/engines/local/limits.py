"""Refusing a result that would not fit in memory, before any of it is made."""

from dataclasses import replace

import numpy as np

from frame_eval.engines.local.cases.data import Data
from frame_eval.engines.local.cases.problems import MAX_CELLS, require_few_cells
from frame_eval.queries.query import Query
from frame_eval.queries.shapes import PerCell, PerThreshold
from frame_eval.request.layout import Kind

# A cell of a confusion table takes about half the memory of the others.
MAX_CONFUSION_CELLS = 20_000_000


def require_small_result(query: Query, data: Data) -> None:
    """Every model and subtotal adds its rows to the one result, so they share one limit."""
    layout, shape, limit = query.request.layout, query.shape, MAX_CELLS
    classes = [] if layout.kind is Kind.BINARY else [(len(data.classes), "classes")]
    # With a column for each class, the input is already as large as groups x classes.
    names_classes = layout.kind is Kind.LONG or (
        layout.kind is Kind.SINGLE_LABEL and layout.predicted
    )
    if isinstance(shape, PerThreshold) and shape.thresholds is not None:
        factors = [*classes, (len(shape.thresholds), "thresholds")]
    elif isinstance(shape, PerCell) and shape.cells is None:
        factors, limit = [*classes, *classes], MAX_CONFUSION_CELLS
    elif isinstance(shape, PerCell) and names_classes:
        factors, limit = [*classes, (4, "outcomes")], MAX_CONFUSION_CELLS
    elif names_classes and query.every_class and query.per_class:
        factors = classes
    else:
        return
    require_few_cells([(len(query.models), "models"), (_groups(data), "groups"), *factors], limit)


def _groups(data: Data) -> int:
    """The number of groups, subtotals included. It is found from the keys, without the rows."""
    keys, groups = data.request.keys, replace(data.groups, codes=np.empty(0, int))
    return sum(groups.coarsened([k in level for k in keys.columns]).count for level in keys.levels)
