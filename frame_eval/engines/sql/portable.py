"""`summary_sql`: a summary as a query that any warehouse can run.

It knows no column's type and cannot raise an error, so it counts bad rows under a null score.
"""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import sqlglot
from sqlglot import exp

from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql.as_sql import SqlTranslator
from frame_eval.engines.sql.dialects import DIALECTS, Dialect
from frame_eval.engines.sql.nodes import Node
from frame_eval.engines.sql.statement import input_rows
from frame_eval.engines.sql.table import CteBuilder, Table
from frame_eval.errors import one_of
from frame_eval.formula.columns import SCORE
from frame_eval.formula.scoring import Scale
from frame_eval.formula.term import walk
from frame_eval.queries.query import Query
from frame_eval.queries.shapes import PerScore
from frame_eval.reading.inputs import positive_label
from frame_eval.request.source import Column


def summary_statement(
    query: Query, dialect_name: str, table: Sequence[str], paths: Mapping[Column, Sequence[str]]
) -> str:
    assert isinstance(query.shape, PerScore)
    request, dialect = query.request, Dialect()
    dialect.name = one_of("dialect", dialect_name, [d.value for d in sqlglot.Dialects if d.value])
    is_spark = dialect_name in ("hive", "spark2", "spark", "databricks")
    quoting = DIALECTS["spark"] if is_spark else dialect
    ctes, keys = CteBuilder(dialect, reserved=table), [key.id for key in request.keys.columns]
    rows = Table(ctes, ctes.add("summary_input", input_rows(quoting, table, paths, {})), keys)

    (model,) = request.layout.models
    score = n.as_double(n.column(model.columns[0].id))
    are_probabilities = model.scale is Scale.PLAIN and query.shape.digits is not None
    valid = n.when(_is_valid(score, are_probabilities=are_probabilities), score)
    translate = SqlTranslator(rows, {SCORE: rows.define("valid_score", valid)})
    for term in walk([query.shape.rounded]):  # name the repeated parts, to keep the text short
        if term.op == "edge_at" or (term.op == "abs" and term.args[0] is not SCORE):
            translate.known[term] = rows.define(term.op, translate(term))
    rounded = rows.define("rounded", translate(query.shape.rounded))
    labels = [column.id for column in request.layout.labels]
    # Grouping by the label as it is stored leaves few rows in which to read it.
    also_by = [name for name in (rounded.name, *labels) if name not in keys]
    cells = Table(ctes, rows.aggregate("label_counts", {"cell_rows": n.count()}, also_by), keys)
    is_positive = is_negative = n.eq(n.integer(0), n.integer(1))
    if labels:
        is_positive, is_negative, is_third = _outcomes(cells, labels[0], request.pos_label, quoting)
        rounded = cells.define("checked_score", n.when(is_third, n.NULL, rounded))

    def total(condition: Node) -> Node:
        counted = n.when(condition, n.column("cell_rows"), n.integer(0))
        return n.cast(n.call("sum", counted), "bigint")

    values = [*map(n.column, keys), rounded, *map(total, (n.TRUE, is_positive, is_negative))]
    names = list(map(quoting.identifier, query.schema))
    last = n.select({}, cells.flush(), group_by=[*keys, rounded.name])
    last.set(
        "expressions", [exp.Alias(this=v, alias=k) for k, v in zip(names, values, strict=True)]
    )
    order = [
        exp.Ordered(this=exp.Column(this=name), desc=k == len(keys), nulls_first=False)
        for k, name in enumerate(names[: len(keys) + 1])
    ]
    last.set("order", exp.Order(expressions=order))
    ctes.drop_unused_columns(last)
    return ctes.write(last)


def _is_valid(score: Node, *, are_probabilities: bool) -> Node:
    """False for NaN, both where NaN is the greatest number and where it is unordered."""
    if are_probabilities:
        return n.all_of(n.le(n.double(0), score), n.le(score, n.double(1)))
    magnitude = n.call("abs", score)
    # Engines spell infinity differently, but its reciprocal is 0 in all of them.
    is_infinite = n.eq(n.div(n.double(1), n.when(n.lt(n.double(1), magnitude), score)), n.double(0))
    return n.any_of(n.le(magnitude, n.double(sys.float_info.max)), is_infinite)


def _outcomes(
    cells: Table, label: str, pos_label: Any, dialect: Dialect
) -> tuple[Node, Node, Node]:
    """Whether the label is positive, whether it is any other, and whether it is a third one.

    Labels are compared as text, the only type that every engine can cast every label to.
    """
    text = n.cast(n.column(label), "varchar")
    text = cells.define("label", text if isinstance(pos_label, str) else n.call("lower", text))

    def equals(value: Any) -> Node:
        return n.is_in(text, map(dialect.text, _spellings(value)))

    is_positive = equals(positive_label(pos_label))
    is_pending = n.is_null(text) if isinstance(pos_label, str) else equals(float("nan"))
    is_negative = n.all_of(n.negated(is_pending), n.negated(is_positive))
    if pos_label is None:
        other = n.case_when((equals(value), n.integer(value)) for value in (0, -1))
    else:
        other = n.when(is_negative, text)
    other = cells.define("other_label", other)
    # The greatest of the other labels is taken for the negative one.
    negative = cells.define("negative_label", exp.Window(this=n.call("max", other), over="OVER"))
    is_third = n.all_of(is_negative, n.any_of(n.is_null(other), n.ne(other, negative)))
    return is_positive, is_negative, is_third


def _spellings(label: Any) -> list[str]:
    """How engines write a label, stored as an integer, a float, a decimal or a Boolean."""
    if not (isinstance(label, int | float) and float(label).is_integer()):
        return [str(label)]
    as_flag = ["true" if label else "false"] if label in (0, 1) else []
    return [f"{int(label)}{end}" for end in ("", ".0", ".00", ".000", "e0", ".0e0")] + as_flag
