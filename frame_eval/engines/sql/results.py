"""The rows of each kind of query, before they are labelled and sorted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import polars as pl

from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql.cases import ACTUAL, CLASS, PREDICTED, Frame
from frame_eval.engines.sql.checks import Checks
from frame_eval.engines.sql.nodes import Columns, Node
from frame_eval.engines.sql.problems import Problems
from frame_eval.engines.sql.slots import slots
from frame_eval.engines.sql.sweep import CASE_COUNT, sweep, sweep_at
from frame_eval.engines.sql.table import Table
from frame_eval.engines.sql.values import typed
from frame_eval.formula.classes import View, each
from frame_eval.formula.columns import FN, TN
from frame_eval.formula.term import Rows, aggregate
from frame_eval.queries.calibration import Calibration
from frame_eval.queries.confusion import Confusion
from frame_eval.queries.curves import Curve
from frame_eval.queries.summary import Summary
from frame_eval.request.layout import Kind


@dataclass(frozen=True, eq=False)
class Result:
    """A step with the keys, the query's columns as expressions over it, and a slot's order."""

    name: str
    values: Columns
    order: Sequence[tuple[str, bool]] = ()  # a column, and whether it falls
    where: Node = n.TRUE


def summary(query: Summary, frame: Frame, checks: Checks) -> Result:
    per_class = query.request.average is None
    translate = slots(frame, query.terms.values(), per_class=per_class)
    values = {name: translate.number(term) for name, term in query.terms.items()}
    if per_class:
        return Result(translate.table.settled(), values)
    # An average stands alike on all the slots of its group.
    names = {name: frame.script.new_column("average") for name in values}
    averages = {names[name]: n.call("max", value) for name, value in values.items()}
    step = translate.table.aggregate("averages", averages)
    return Result(step, {name: n.column(column) for name, column in names.items()})


def curve(query: Curve, frame: Frame, checks: Checks) -> Result:
    cases = frame.cases(View.OWN, per_class=True)
    if query.thresholds is None:
        translate = sweep(cases)
    else:
        every_slot = slots(frame, [], per_class=True).table.settled()
        translate = sweep_at(cases, every_slot, query.thresholds)
    values = {name: translate.number(term) for name, term in query.terms.items()}
    keep = n.TRUE if query.keep is None else translate.condition(query.keep)
    if not query.has_origin:
        return Result(translate.table.settled(), values, [("score", True)], keep)

    # The last point, which thinning always keeps, is written twice: once as the origin.
    names = {name: frame.script.new_column("point") for name in values}
    point = {names[name]: value for name, value in values.items()}
    point |= {"score": n.column("score"), "is_last": translate(FN + TN == 0)}
    points = translate.table.select("points", point, keep)
    twice = [{"is_origin": n.TRUE}, {"is_origin": n.FALSE}]
    step = frame.script.fan_out("with_origin", points, n.columns([*cases.keys, *point]), twice)
    is_origin, values = n.column("is_origin"), {k: n.column(c) for k, c in names.items()}
    # A rate that is null along the curve is null at its origin too.
    origin = {name: n.mul(value, n.double(0)) for name, value in values.items()}
    origin["threshold"] = n.double(math.inf)
    values = {name: n.when(is_origin, origin[name], value) for name, value in values.items()}
    where = n.any_of(n.negated(is_origin), n.column("is_last"))
    return Result(step, values, [("is_origin", True), ("score", True)], where)


def calibration(query: Calibration, frame: Frame, checks: Checks) -> Result:
    index, terms = query.terms["bin"].args[0], dict(query.terms)
    counts_cases = index.rows is Rows.SWEEP and query.request.weight is not None
    if counts_cases:  # the sweep knows weights, and n counts rows
        terms["n"] = aggregate("sum", CASE_COUNT, index)
    problems = Problems(frame.cases(View.OWN, per_class=True), counts_cases=counts_cases)
    translate = problems.table(index, terms.values())
    table, values = translate.table, {name: translate(term) for name, term in terms.items()}
    order, position = [(table.order, False)], values["bin"]
    if edges := query.binning.given_edges:
        bounds, position = list(map(n.double, edges)), n.cast(position, "int")
        values |= {"lower": n.pick(position, bounds[:-1]), "upper": n.pick(position, bounds[1:])}
    elif query.binning.edges:
        count = n.double(query.binning.count)
        values["lower"] = n.div(position, count)
        values["upper"] = n.div(n.add(position, n.double(1)), count)
    else:
        least, greatest = values["least"], values["greatest"]
        below = table.running("max", greatest, falling=False, inclusive=False)
        values |= {"lower": n.call("coalesce", below, least), "upper": greatest}
        mean = table.define("mean", values["mean_score"])
        clipped = n.call("least", n.call("greatest", mean, least), greatest)
        values["mean_score"] = n.when(n.is_present(mean), clipped)
        if counts_cases:  # cases of no weight above every bin count in the last
            strays = table.overall("sum", n.when(n.is_null(greatest), values["n"]))
            is_last = n.eq(greatest, table.overall("max", greatest))
            values["n"] = n.add(values["n"], n.or_zero(n.when(is_last, strays)))
        return Result(table.settled(), values, order, n.is_present(greatest))
    return Result(table.settled(), values, order)


def confusion(query: Confusion, frame: Frame, checks: Checks) -> Result:
    keys = [*frame.keys, *[CLASS] * query.has_class_label]
    cells = _square(frame) if query.is_square else _four_cells(query, frame, checks, keys)
    values = {name: n.column(name) for name in (ACTUAL, PREDICTED)}
    if query.is_square:
        values = {name: frame.read.class_label(value) for name, value in values.items()}
    values["count"] = count = n.column("cell")
    within = [] if query.normalize in (None, "all") else [str(query.normalize)]
    table = Table(frame.script, cells, [*keys, *within])
    if query.normalize is not None:
        values["share"] = n.div(count, table.overall("sum", count))
    return Result(table.settled(), values, [(ACTUAL, False), (PREDICTED, False)])


def _four_cells(query: Confusion, frame: Frame, checks: Checks, keys: list[str]) -> str:
    terms = list(map(each, query.cells))
    translate = slots(frame, terms, per_class=True)
    rows = [
        {ACTUAL: n.column(actual), PREDICTED: n.column(predicted), "cell": translate(term)}
        for (actual, predicted), term in zip(
            product(("negative", "positive"), repeat=2), terms, strict=True
        )
    ]
    labels = _two_labels(query, frame, checks)
    labelled = frame.script.step("labelled", n.select(labels, translate.table.settled(), star=True))
    return frame.script.fan_out("cells", labelled, n.columns(keys), rows)


def _two_labels(query: Confusion, frame: Frame, checks: Checks) -> Columns:
    """The negative label and the positive one. One that never occurs may be unknown."""
    dtype, literal = query.columns["actual"], frame.script.dialect.literal
    is_binary = query.request.layout.kind is Kind.BINARY
    positive = frame.read.positive if is_binary else 1
    negative = literal({1: 0, 0: 1, -1: 1}.get(positive))
    if is_binary and dtype != pl.Boolean:
        negative = n.call("coalesce", checks.negative_label(), negative)
    labels = {"negative": negative, "positive": literal(positive)}
    return {name: typed(label, dtype, n.try_cast) for name, label in labels.items()}


def _square(frame: Frame) -> str:
    script, keys = frame.script, n.columns(frame.keys)
    every_slot = slots(frame, [], per_class=True).table.settled()
    actual = script.step("actuals", n.select({**keys, ACTUAL: n.column(CLASS)}, every_slot))
    pair = {**keys, **n.columns([ACTUAL, PREDICTED])}
    zeros = n.select({**pair, PREDICTED: n.column(CLASS), "cell": n.double(0)}, actual)
    weight = n.double(1) if frame.request.weight is None else n.column("weight")
    found = n.select({**pair, "cell": weight}, frame.outcomes())
    both = script.step("every_cell", n.stacked([found, n.joined(zeros, frame.classes)]))
    total = {"cell": n.call("sum", n.column("cell"))}
    return Table(script, both, list(pair)).aggregate("cells", total)
