"""Each shape of result, for one model's problems at one level of grouping."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from frame_eval.engines.local.across import LevelTable
from frame_eval.engines.local.bootstrap import Bootstrap
from frame_eval.engines.local.cases.codes import pair_codes
from frame_eval.engines.local.cases.data import Data
from frame_eval.engines.local.cases.levels import Levels
from frame_eval.engines.local.cases.of_classes import are_chosen
from frame_eval.engines.local.cases.problems import Problems
from frame_eval.engines.local.sweep.given import tabulate_at
from frame_eval.engines.local.sweep.measure import tabulate
from frame_eval.engines.local.sweep.summarise import on_rows, summarise
from frame_eval.formula.as_numpy import Array
from frame_eval.formula.columns import ACTUAL, IS_BINARY, NO_CLASS, WEIGHT
from frame_eval.formula.term import Term
from frame_eval.queries.query import Query
from frame_eval.queries.shapes import (
    OverPairs,
    PerBin,
    PerCell,
    PerClassAndAverage,
    PerGroup,
    PerLevel,
    PerThreshold,
)
from frame_eval.reading.views import predicted_class
from frame_eval.request.layout import Kind

# Each row's slot (its group, where classes are averaged), and the query's own columns. A slot's
# rows come in their final order. With levels, the column `LEVEL` says whose each row is.
Table = tuple[Array, Mapping[str, Array | pl.Series]]
LEVEL = "level of across"
# The column that marks the rows of no class, among those of classes.
IS_AVERAGE = "is an average"


def table(query: Query, problems: Problems, data: Data, bootstrap: Bootstrap) -> Table:
    match shape := query.shape:
        case PerGroup():
            return _per_group(query, shape.rows, problems, bootstrap)
        case PerClassAndAverage():
            return _with_averages(shape, query, problems, bootstrap)
        case PerLevel():
            return _per_level(query, shape, problems, data.across, bootstrap)
        case OverPairs():
            return _over_pairs(query, shape, problems, data.across, bootstrap)
        case PerThreshold():
            return _per_threshold(query, shape, problems)
        case PerBin():
            return _per_bin(query, shape, problems, bootstrap)
    assert isinstance(shape, PerCell)
    return _per_cell(query, shape, problems, data.classes)


def _per_group(query: Query, rows: int, problems: Problems, bootstrap: Bootstrap) -> Table:
    terms, size = query.every_term, problems.size(query.per_class)
    found = summarise(problems, terms, known=bootstrap.values(problems, terms))
    values = {
        t: on_rows(problems, query.per_class, t, v) for t, v in zip(terms, found, strict=True)
    }
    return _each_row(query, rows, np.arange(size), values)


def _with_averages(
    shape: PerClassAndAverage, query: Query, problems: Problems, bootstrap: Bootstrap
) -> Table:
    slots, columns = _per_group(query, shape.rows, problems, bootstrap)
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


def _per_level(
    query: Query, shape: PerLevel, problems: Problems, levels: Levels, bootstrap: Bootstrap
) -> Table:
    table = LevelTable(levels.split(problems), query.every_term, query.per_class, bootstrap)
    found = table.per_level(levels.is_reference if query.request.across.reference else None)
    kept = ~levels.is_reference[table.level]
    values = {term: of_levels[kept] for term, of_levels in found.items()}
    slots, columns = _each_row(query, shape.rows, table.slot[kept], values)
    return slots, {**columns, LEVEL: np.repeat(table.level[kept], shape.rows)}


def _over_pairs(
    query: Query, shape: OverPairs, problems: Problems, levels: Levels, bootstrap: Bootstrap
) -> Table:
    table = LevelTable(levels.split(problems), query.every_term, query.per_class, bootstrap)
    of_slots = table.over_pairs(levels.names.rank("min").to_numpy() - 1.0)
    slots, found = _each_row(query, shape.rows, np.arange(table.slots), of_slots)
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
    return np.repeat(slots, rows), columns


def _per_threshold(query: Query, shape: PerThreshold, problems: Problems) -> Table:
    terms = list(query.terms.values())
    if shape.thresholds is not None:
        slots, columns = tabulate_at(problems, shape.thresholds, terms, shape.keep)
    else:
        origin = [shape.origin[name] for name in query.terms] if shape.origin else []
        slots, columns = tabulate(problems, terms, shape.keep, origin)
    return slots, dict(zip(query.terms, columns, strict=True))


def _per_bin(query: Query, shape: PerBin, problems: Problems, bootstrap: Bootstrap) -> Table:
    terms = list(query.terms.values())
    slots, values = tabulate(
        problems,
        [*terms, shape.resampled[1]] if shape.resampled else terms,
        shape.keep,
        view=shape.view,
    )
    rising = np.lexsort((-np.arange(len(slots)), slots))
    slots, values = slots[rising], [column[rising] for column in values]
    columns = dict(zip(query.terms, values, strict=False))
    if shape.resampled:
        ends = bootstrap.observed(problems, slots, values[-1], shape.resampled[0], shape.view)
        columns["observed_low"], columns["observed_high"] = ends
    step = -1 if shape.falling else 1
    return slots[::step], {name: column[::step] for name, column in columns.items()}


def _per_cell(query: Query, shape: PerCell, problems: Problems, classes: pl.Series) -> Table:
    if shape.cells is None:
        labels, counts = classes.extend_constant(None, 1), _square(problems)
    else:
        labels, counts = _four_cells(query, shape.cells, shape.labels, problems)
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
    query: Query, cells: Sequence[Term], labels: tuple[Any, Any], problems: Problems
) -> tuple[pl.Series, Array]:
    pair = _two_labels(query, query.schema["actual"], labels, problems)
    counts = np.stack(summarise(problems, cells), axis=1).reshape(-1, 2, 2)
    order = pair.arg_sort(nulls_last=True).to_numpy()
    return pair.gather(order), counts[:, order][:, :, order]


def _two_labels(query: Query, dtype: Any, labels: tuple[Any, Any], problems: Problems) -> pl.Series:
    negative = problems.examples.negative_label
    if negative is not None and query.request.layout.kind is Kind.BINARY:
        labels = negative, labels[1]
    return pl.Series(labels, strict=False).cast(dtype, strict=False)


def _square(problems: Problems) -> Array:
    groups, size, columns = problems.groups, problems.classes, problems.examples.columns
    predicted = problems.calculator([])(predicted_class(problems.examples.layout))
    width = size
    if NO_CLASS in columns and not columns.get(IS_BINARY, np.zeros(0)).any():
        # Those get a last column of their own.
        predicted, width = np.where(columns[NO_CLASS], size, predicted), size + 1
    cell = pair_codes(problems.group, columns[ACTUAL], size) * width + predicted
    counts = np.bincount(cell, columns.get(WEIGHT), groups * size * width)
    return counts.reshape(groups, size, width)
