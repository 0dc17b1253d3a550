"""Each shape of result, for one model's problems in one grouping set."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from frame_eval.engines.local.across import LevelTable
from frame_eval.engines.local.bootstrap import Bootstrap
from frame_eval.engines.local.codes import pair_codes
from frame_eval.engines.local.evaluate import aligned, evaluate, tabulate
from frame_eval.engines.local.problems import Problems
from frame_eval.engines.local.program import BinPlan, Plan
from frame_eval.engines.local.read.classes import are_chosen
from frame_eval.engines.local.read.data import Data
from frame_eval.engines.local.read.levels import Levels
from frame_eval.engines.local.summary import summary_table
from frame_eval.formula.columns import ACTUAL, IS_BINARY, NO_CLASS, WEIGHT
from frame_eval.formula.operations import Array
from frame_eval.formula.steps import Block
from frame_eval.formula.term import Term
from frame_eval.queries.query import Query
from frame_eval.queries.shapes import (
    OverPairs,
    PerBin,
    PerCell,
    PerClassAndAverage,
    PerGroup,
    PerLevel,
    PerScore,
    PerThreshold,
    Procedure,
)
from frame_eval.request.layout import Kind

# Each row's slot (its group, where classes are averaged), and the query's own columns. A slot's
# rows come in their final order. With levels, the column `LEVEL` says whose each row is.
Table = tuple[Array, Mapping[str, Array | pl.Series]]
# Two columns of a table that are not the query's: each row's level of `across`, and whether it is
# an average among rows of classes.
LEVEL, IS_AVERAGE = "level of across", "is an average"


def table(query: Query, plan: Any, problems: Problems, data: Data, bootstrap: Bootstrap) -> Table:
    """`plan` is what the compiler made for the query's shape."""
    match shape := query.shape:
        case PerGroup():
            return _per_group(query, shape.rows, plan, problems, bootstrap)
        case PerClassAndAverage():
            return _with_averages(
                query, shape, problems, _per_group(query, shape.rows, plan, problems, bootstrap)
            )
        case PerLevel():
            return _per_level(
                query, shape, LevelTable(plan, data.across.split(problems), bootstrap), data.across
            )
        case OverPairs():
            return _over_pairs(
                query, shape, LevelTable(plan, data.across.split(problems), bootstrap), data.across
            )
        case PerThreshold():
            slots, columns = tabulate(plan, problems)
            return slots, dict(zip(query.terms, columns, strict=True))
        case PerBin():
            return _per_bin(query, shape, plan, problems, bootstrap)
        case PerScore():
            return summary_table(plan, problems)
        case PerCell():
            return _per_cell(query, shape, plan, problems, data.classes)
    assert isinstance(shape, Procedure)
    found: Table = shape.find(problems, data, bootstrap)
    return found


def _per_group(
    query: Query, rows: int, plan: Plan, problems: Problems, bootstrap: Bootstrap
) -> Table:
    pairs = zip(query.every_term, bootstrap.evaluate(plan, problems), strict=True)
    values = {term: aligned(problems, query.by_class, term, value) for term, value in pairs}
    return _each_row(query, rows, np.arange(problems.size(query.by_class)), values)


def _with_averages(
    query: Query, shape: PerClassAndAverage, problems: Problems, table: Table
) -> Table:
    slots, columns = table
    place = np.arange(len(slots)) % shape.rows
    if shape.labels is not None:
        pair = _two_labels(query, query.schema["class_label"], shape.labels, problems)
        return slots, {
            **columns,
            "class_label": pair.append(pair.clear(1)).gather(place.clip(0, 2)),
        }
    # Every slot has its group's averages, so the last one's are kept.
    is_last = np.diff(problems.group_of_slot, append=-1) != 0
    kept = np.flatnonzero((place == 0) | is_last[slots])
    return slots[kept], {k: v[kept] for k, v in {**columns, IS_AVERAGE: place > 0}.items()}


def _per_level(query: Query, shape: PerLevel, table: LevelTable, levels: Levels) -> Table:
    columns = table.per_level(levels.is_reference if query.request.across.reference else None)
    kept = ~levels.is_reference[table.level]
    values = {term: column[kept] for term, column in zip(query.every_term, columns, strict=True)}
    slots, named = _each_row(query, shape.rows, table.slot[kept], values)
    return slots, {**named, LEVEL: np.repeat(table.level[kept], shape.rows)}


def _over_pairs(query: Query, shape: OverPairs, table: LevelTable, levels: Levels) -> Table:
    of_slots = table.over_pairs(levels.names.rank("min").to_numpy() - 1.0)
    by_term = dict(zip(query.every_term, of_slots, strict=True))
    slots, found = _each_row(query, shape.rows, np.arange(table.slots), by_term)
    names, columns = levels.names.sort(), dict(found)
    for name, values in found.items():
        # A term that gives a level's name is computed as that name's rank.
        if query.schema[name] == pl.String and not isinstance(values, pl.Series):
            columns[name] = names.gather(pl.Series(values, nan_to_null=True).cast(pl.UInt32))
    return slots, columns


def _each_row(query: Query, rows: int, slots: Array, values: Mapping[Term, Array]) -> Table:
    """`rows` rows for each of the slots, given each term's value in each."""
    columns: dict[str, Array | pl.Series] = {}
    for name, _, value in query.outputs:
        if isinstance(value, Term):
            columns[name] = np.repeat(values[value], rows) if rows > 1 else values[value]
        elif value is not None and isinstance(value[0], Term):
            columns[name] = np.stack([values[term] for term in value], axis=1).ravel()  # type: ignore[index]
        elif value is not None:
            texts = pl.Series(value, dtype=pl.String)
            columns[name] = texts.gather(np.tile(np.arange(rows), len(slots)))
    return slots.repeat(rows), columns


def _per_bin(
    query: Query, shape: PerBin, plan: BinPlan, problems: Problems, bootstrap: Bootstrap
) -> Table:
    slots, values = tabulate(plan.table, problems)
    rising = np.lexsort((-np.arange(len(slots)), slots))
    slots, values = slots[rising], [column[rising] for column in values]
    columns = dict(zip(query.terms, values, strict=False))
    if shape.resampled:
        ends = bootstrap.observed(plan, problems, slots, values[-1], shape.resampled[0])
        columns["observed_low"], columns["observed_high"] = ends
    step = -1 if shape.falling else 1
    return slots[::step], {name: column[::step] for name, column in columns.items()}


def _per_cell(
    query: Query, shape: PerCell, plan: Any, problems: Problems, classes: pl.Series
) -> Table:
    if shape.cells is None:
        labels, counts = classes.extend_constant(None, 1), _square(plan, problems)
    else:
        labels, counts = _four_cells(query, plan, shape.labels, problems)
    owner, actual, predicted = np.indices(counts.shape).reshape(3, -1)
    columns: dict[str, Array | pl.Series] = {
        "actual": labels.gather(actual),
        "predicted": labels.gather(predicted),
        "count": counts.ravel(),
    }
    if "share" in query.schema:
        axes = tuple(
            k for k, name in ((1, "actual"), (2, "predicted")) if name not in shape.share_within
        )
        total = counts.sum(axes, keepdims=True)
        columns["share"] = (counts / np.where(total > 0, total, np.nan)).ravel()
    if shape.cells is None and query.request.layout.only is not None:
        chosen = np.append(are_chosen(query.request.layout, classes), True)
        rows = np.flatnonzero(chosen[actual] & chosen[predicted])
        return owner[rows], {name: values[rows] for name, values in columns.items()}
    return owner, columns


def _four_cells(
    query: Query, plan: Plan, labels: tuple[Any, Any], problems: Problems
) -> tuple[pl.Series, Array]:
    pair = _two_labels(query, query.schema["actual"], labels, problems)
    counts = np.stack(evaluate(plan, problems), axis=1).reshape(-1, 2, 2)
    order = pair.arg_sort(nulls_last=True).to_numpy()
    return pair.gather(order), counts[:, order][:, :, order]


def _two_labels(query: Query, dtype: Any, labels: tuple[Any, Any], problems: Problems) -> pl.Series:
    negative = problems.examples.negative_label
    if negative is not None and query.request.layout.kind is Kind.BINARY:
        labels = negative, labels[1]
    return pl.Series(labels, strict=False).cast(dtype, strict=False)


def _square(predicted_class: Block, problems: Problems) -> Array:
    groups, size, columns = problems.groups, problems.classes, problems.examples.columns
    (predicted,) = predicted_class.run(dict(columns))
    width = size
    if NO_CLASS in columns and not columns.get(IS_BINARY, np.zeros(0)).any():
        # Those get a last column of their own.
        predicted, width = np.where(columns[NO_CLASS], size, predicted), size + 1
    cell = pair_codes(problems.group, columns[ACTUAL], size) * width + predicted
    counts = np.bincount(cell, columns.get(WEIGHT), groups * size * width)
    return counts.reshape(groups, size, width)
