"""Builds each shape of result. `statement` then labels and sorts its rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import polars as pl

from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql.across import SqlLevelTable, level_keys
from frame_eval.engines.sql.as_sql import Totals
from frame_eval.engines.sql.cases import CLASS_KEY, Frame
from frame_eval.engines.sql.checks import Checks
from frame_eval.engines.sql.nodes import Columns, Node
from frame_eval.engines.sql.slots import Slots
from frame_eval.engines.sql.sweep import sweep_at
from frame_eval.engines.sql.table import Table
from frame_eval.engines.sql.values import typed
from frame_eval.formula.classes import Binarization, Scope
from frame_eval.formula.columns import FN, TN
from frame_eval.formula.term import Rows, Term
from frame_eval.queries import shapes
from frame_eval.queries.query import Query
from frame_eval.reading.examples import turns_out_binary
from frame_eval.request.layout import Kind

_ONE_VS_REST = Scope(Binarization.ONE_VS_REST)
SIDES = ("actual", "predicted")


@dataclass(frozen=True, eq=False)
class Result:
    """A CTE with the keys, the output columns over it, and the row order within a slot."""

    name: str
    values: Columns
    order: Sequence[tuple[str, bool]] = ()  # a column, and whether it is descending
    where: Node = n.TRUE


def result(query: Query, frame: Frame, checks: Checks) -> Result:
    match shape := query.shape:
        case shapes.PerGroup():
            totals = Slots(frame).values(query.every_term, query.by_class)
            return _each_row(query, shape.rows, frame, totals)
        case shapes.PerClassAndAverage():
            return _with_averages(query, shape, frame, checks)
        case shapes.PerLevel():
            return _each_row(query, shape.rows, frame, SqlLevelTable(query, frame).per_level())
        case shapes.OverPairs():
            return _each_row(query, shape.rows, frame, SqlLevelTable(query, frame).over_pairs())
        case shapes.PerThreshold():
            return _per_threshold(query, shape, frame)
        case shapes.PerBin():
            return _per_bin(query, shape, frame)
        case shapes.PerScore():
            return _per_score(query, shape, frame)
    assert isinstance(shape, shapes.PerCell)
    return _per_cell(query, shape, frame, checks)


def is_chosen(query: Query, frame: Frame) -> Node:
    """Whether `only` keeps a result row. Rows without a class are always kept."""
    if query.request.layout.only is None or not query.has_class_label:
        return n.TRUE
    return _is_listed(frame, n.column(CLASS_KEY))


def _is_listed(frame: Frame, class_value: Node) -> Node:
    is_kept = frame.reader().is_chosen(class_value)
    return is_kept if is_kept is n.TRUE else n.any_of(n.is_null(class_value), is_kept)


def _each_row(query: Query, count: int, frame: Frame, totals: Totals) -> Result:
    """Expand each row of `totals` into `count` result rows."""
    ctes = frame.ctes
    if len(query.terms) == len(query.outputs):
        return Result(totals.name, {k: n.column(totals.columns[t]) for k, t in query.terms.items()})

    def cell(value: Term | str | None) -> Node:
        if isinstance(value, Term):
            return n.column(totals.columns[value])
        return n.as_text(n.NULL) if value is None else ctes.dialect.text(value)

    filled = {name: value for name, _, value in query.outputs if value is not None}
    names = {name: ctes.new_column("value") for name in filled}
    rows = [
        {"place": n.integer(k)}
        | {names[name]: cell(v if isinstance(v, Term) else v[k]) for name, v in filled.items()}
        for k in range(count)
    ]
    keys = [*frame.keys_of(query.by_class), *level_keys(query.level_keys)]
    cte = ctes.fan_out("each_row", totals.name, n.columns(keys), rows)
    values = {name: n.column(column) for name, column in names.items()}
    if "p_adjusted" in query.schema:
        if (is_kept := is_chosen(query, frame)) is not n.TRUE:  # only those are counted as tests
            cte = ctes.filter("chosen", cte, is_kept)
        table = Table(ctes, cte, [])
        values["p_adjusted"] = adjusted(table, values["p_value"], query.adjust)
        cte = table.flush()
    return Result(cte, values, [("place", False)])


def _with_averages(
    query: Query, shape: shapes.PerClassAndAverage, frame: Frame, checks: Checks
) -> Result:
    totals = Slots(frame).values(query.every_term, by_class=True)
    rows, place = _each_row(query, shape.rows, frame, totals), n.column("place")
    if shape.labels is not None:
        labels = _two_labels(query, query.schema["class_label"], shape.labels, frame, checks)
        label = n.case_when((n.eq(place, n.integer(k)), v) for k, v in enumerate(labels.values()))
        return replace(rows, values={**rows.values, "class_label": label})
    # Each slot repeats its group's averages. Merge the copies into rows with a null class.
    table = Table(frame.ctes, rows.name, frame.keys)
    class_value = table.column_for("member", n.when(n.eq(place, n.integer(0)), n.column(CLASS_KEY)))
    merged = {value.name: n.call("max", value) for value in rows.values.values()}
    cte = table.aggregate("with_averages", merged, [class_value, "place"])
    named = n.select({CLASS_KEY: n.column(class_value)}, cte, star=True)
    return replace(rows, name=frame.ctes.add("report", named))


def _per_threshold(query: Query, shape: shapes.PerThreshold, frame: Frame) -> Result:
    slots = Slots(frame)
    if shape.thresholds is None:
        translate = slots.problems(_ONE_VS_REST, True).table(Rows.SWEEP, query.every_term)
    else:
        cases = frame.cases(_ONE_VS_REST, by_class=True)
        cte = slots.every_slot()
        translate = sweep_at(cases, frame.parts, cte, shape.thresholds, frame.is_lower_positive)
    values = {name: translate.number(term) for name, term in query.terms.items()}
    keep = n.TRUE if shape.keep is None else translate.condition(shape.keep)
    if shape.origin is None:
        return Result(translate.table.flush(), values, [("score", True)], keep)

    # Each row of the sweep gives its point and an origin. Only the last row's origin is kept.
    names = {name: frame.ctes.new_column("point") for name in values}
    origin = {names[name]: translate.number(term) for name, term in shape.origin.items()}
    rows = [
        {"is_origin": n.TRUE, "is_point": translate(FN + TN == 0), **origin},
        {"is_origin": n.FALSE, "is_point": keep, **{names[k]: v for k, v in values.items()}},
    ]
    shared = n.columns([*translate.table.keys, "score"])
    cte = frame.ctes.fan_out("with_origin", translate.table.flush(), shared, rows)
    values = {name: n.column(column) for name, column in names.items()}
    return Result(cte, values, [("is_origin", True), ("score", True)], n.column("is_point"))


def _per_bin(query: Query, shape: shapes.PerBin, frame: Frame) -> Result:
    tables = Slots(frame).problems(Scope(shape.binarization), query.by_class)
    translate = tables.table(shape.index, query.every_term)
    values = {name: translate.number(term) for name, term in query.terms.items()}
    keep, table = translate.condition(shape.keep), translate.table
    return Result(table.flush(), values, [(table.order, shape.falling)], keep)


def _per_score(query: Query, shape: shapes.PerScore, frame: Frame) -> Result:
    translate = frame.cases(_ONE_VS_REST, by_class=True).translator()
    score = translate.table.column_for("rounded", translate(shape.rounded))
    sums = {name: n.or_zero(translate.aggregate(term)) for name, term in query.terms.items()}
    cte = translate.table.aggregate("summary", sums, [score])
    return Result(cte, {"score": n.column(score), **n.columns(sums)}, [(score, True)])


def _per_cell(query: Query, shape: shapes.PerCell, frame: Frame, checks: Checks) -> Result:
    values = n.columns(SIDES)
    is_kept: Node = n.TRUE
    if shape.cells is None:
        cells, is_kept = _square(frame), n.all_of(*(_is_listed(frame, v) for v in values.values()))
        values = {side: frame.reader().class_label(value) for side, value in values.items()}
    else:
        labels = _two_labels(query, query.schema["actual"], shape.labels, frame, checks)
        cells = _four_cells(shape.cells, labels, frame)
    values["count"] = count = n.column("cell")
    table = Table(frame.ctes, cells, [*frame.keys_of(query.by_class), *shape.share_within])
    if "share" in query.schema:
        values["share"] = n.div(count, table.over_group("sum", count))
    return Result(table.flush(), values, [(side, False) for side in SIDES], is_kept)


def _four_cells(cells: Sequence[Term], labels: Columns, frame: Frame) -> str:
    totals = Slots(frame).values(cells, by_class=True)
    rows = [
        {"actual": n.column(actual), "predicted": n.column(predicted), "cell": totals.nodes()[term]}
        for (actual, predicted), term in zip(product(labels, repeat=2), cells, strict=True)
    ]
    labelled = frame.ctes.add("labelled", n.select(labels, totals.name, star=True))
    return frame.ctes.fan_out("cells", labelled, n.columns(frame.keys_of(by_class=True)), rows)


def _two_labels(
    query: Query, dtype: Any, pair: tuple[Any, Any], frame: Frame, checks: Checks
) -> Columns:
    negative, positive = (
        frame.ctes.dialect.literal(int(label) if type(label) is bool else label) for label in pair
    )
    if query.request.layout.kind is Kind.BINARY and dtype != pl.Boolean:
        negative = n.call("coalesce", checks.negative_label(), negative)
    labels = {"negative": negative, "positive": positive}
    return {name: typed(label, dtype, n.try_cast) for name, label in labels.items()}


def _no_class(frame: Frame, cells: Columns, actual: str) -> Node:
    """The column for invalid predictions, which a binary problem does not have."""
    if (is_binary := turns_out_binary(frame.request)) is None:
        return n.select(cells, actual)
    read = frame.reader()
    rows = n.call("sum", read.number(is_binary))
    kinds = read.table.aggregate("label_kinds", {"binary_rows": n.or_zero(rows)})
    is_multiclass = n.eq(n.column("binary_rows"), n.integer(0))
    return n.joined(n.select(cells, actual, where=is_multiclass), kinds)


def _square(frame: Frame) -> str:
    ctes, keys, class_value = frame.ctes, n.columns(frame.keys), n.column(CLASS_KEY)
    slots = Slots(frame).every_slot()
    actual = ctes.add("actuals", n.select({**keys, "actual": class_value}, slots))
    pair = {**keys, **n.columns(SIDES)}
    zeros = n.select({**pair, "predicted": class_value, "cell": n.double(0)}, actual)
    observed = n.select({**pair, "cell": n.column("cell")}, frame.outcomes())
    parts: list[Node] = [observed, n.joined(zeros, frame.classes)]
    if frame.request.counts_invalid:
        parts.append(_no_class(frame, {**pair, "predicted": n.NULL, "cell": n.double(0)}, actual))
    table = Table(ctes, ctes.add("every_cell", n.union_all(parts)), list(pair))
    return table.aggregate("cells", {"cell": n.call("sum", n.column("cell"))})


def adjusted(table: Table, p_value: Node, method: str | None) -> Node:
    """Holm or Benjamini-Hochberg p-values. `table` has no keys, so its windows span all rows."""
    if method is None:
        return p_value
    table.order = table.column_for("p", p_value)
    tests = table.over_group("count", p_value)
    rank = table.running("count", p_value, descending=False)
    # Equal p-values get their ranks in any order. Sorting by rank keeps the next window to it.
    table.order = rank.name
    if method == "holm":
        bound = n.mul(p_value, n.add(n.sub(tests, rank), n.integer(1)))
        value = table.running("max", bound, descending=False)
    else:
        value = table.running("min", n.div(n.mul(p_value, tests), rank), descending=True)
    return n.when(n.is_not_null(p_value), n.call("least", value, n.double(1)))
