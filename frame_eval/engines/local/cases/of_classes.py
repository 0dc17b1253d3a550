"""The columns that say something of a class: whether it is chosen, its grade, and its decision."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from frame_eval.engines.local.cases.classes import class_codes
from frame_eval.engines.local.cases.examples import Examples
from frame_eval.formula.as_numpy import Array, Calculator
from frame_eval.formula.classes import View
from frame_eval.formula.columns import (
    CLASS,
    GROUP_THRESHOLD,
    OF_CHOSEN_CLASS,
    PREDICTED_GRADE,
    ROW_THRESHOLD,
    flagged_of,
)
from frame_eval.formula.term import Term, substitute
from frame_eval.reading.views import predicted_class, recipes
from frame_eval.request.classes import grades_of
from frame_eval.request.layout import Layout


def are_chosen(layout: Layout, classes: pl.Series) -> Array:
    if layout.only is None:
        return np.ones(len(classes), bool)
    if layout.classes is None:
        return class_codes(classes, pl.Series(layout.only, strict=False)) >= 0
    return np.isin(np.arange(len(classes)), layout.only)


def grades(examples: Examples) -> Array:
    """Each class's grade, then a NaN for a prediction that is no class."""
    return np.array([*grades_of(examples.layout, examples.classes.to_list()), np.nan])


def columns_for(
    view: View, examples: Examples, group: Array, thresholds: Array | None
) -> Mapping[Term, Array]:
    """What the view's recipes read besides the examples' own columns. `thresholds` is by slot."""
    layout, columns = examples.layout, examples.columns
    if view is View.POOLED and layout.only is not None and CLASS in columns:
        return {OF_CHOSEN_CLASS: are_chosen(layout, examples.classes)[columns[CLASS]]}
    if view is View.DISTANCES:
        predicted = Calculator(columns, {})(predicted_class(layout))
        return {PREDICTED_GRADE: grades(examples)[predicted.astype(np.intp)]}
    if view not in (View.CELLS, View.MATCHES):
        return {}
    found, own = {}, recipes(View.OWN, layout, columns)
    for k, recipe in enumerate(own):
        known, parts = dict(columns), {**recipe.columns, GROUP_THRESHOLD: ROW_THRESHOLD}
        if thresholds is not None:
            known[ROW_THRESHOLD] = thresholds[k :: len(own)][group]
        flagged = substitute(examples.own([examples.flagged])[0], parts)
        found[flagged_of(k)] = Calculator(known, {}, examples.precisions[k])(flagged)
    return found
