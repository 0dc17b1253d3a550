"""`to_sql` and `summary_sql`: the queries behind `metrics` and `summarize`, as text."""

import re
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from frame_eval.engines.sql.source import SqlSource, require_sqlglot
from frame_eval.errors import EvalError, one_of
from frame_eval.metrics.registry import MetricsLike, named_amounts
from frame_eval.queries import measures
from frame_eval.queries.summary import summarize
from frame_eval.queries.tables import metrics_table
from frame_eval.request.layout import Kind
from frame_eval.request.request import Request

# A query, after any comments and brackets. In a FROM clause it needs brackets and an alias.
_QUERY = re.compile(r"(?:[\s(]|--.*|/\*[\s\S]*?\*/)*+(?:select|with|from)\s", re.IGNORECASE)
_HAS_ALIAS = re.compile(
    r"\(.*\)\s*(?:as\s+)?\w+\s*(?:\((?!\s*select\s)[^()]*\))?", re.IGNORECASE | re.DOTALL
)


@dataclass(frozen=True)
class RawSql:
    """SQL that stands for a table. Made by `raw_sql`."""

    text: str


def raw_sql(text: str) -> RawSql:
    """For `to_sql` and `summary_sql`: a subquery or a dbt reference, in place of a table's name.

    It is written into the query as it is, so never build it from text that you do not trust.

    >>> "FROM {{ ref('scored') }}" in fe.to_sql(fe.raw_sql("{{ ref('scored') }}"), "y", "p")
    True
    """
    if not isinstance(text, str) or not text.strip():
        raise EvalError(f"fe.raw_sql takes a subquery or a reference as text, not {text!r}.")
    return RawSql(text)


def to_sql(
    table: str | Sequence[str] | RawSql,
    label: Any,
    score: Any,
    *,
    metrics: MetricsLike | None = None,
    by: Any = None,
    weight: str | None = None,
    dialect: Literal["duckdb", "postgres", "spark"] = "duckdb",
    pos_label: Any = None,
    threshold: float | str | None = None,
    missing: Literal["raise", "drop", "unretrieved"] = "raise",
) -> str:
    """One SELECT with the result of `metrics`. Bad data fails it with the usual message.

    `table` is "name", "schema.name" or "catalog.schema.name", or a list of those parts. Give
    every name as the database spells it, without quotes. For a subquery, see `fe.raw_sql`.

    >>> import duckdb
    >>> database = duckdb.connect()
    >>> _ = database.execute("CREATE TABLE scored AS FROM (VALUES (0, 0.1), (1, 0.9)) AS t(y, p)")
    >>> database.sql(fe.to_sql("scored", "y", "p", metrics=["roc_auc"])).fetchall()
    [(2, 1, 1.0)]
    """
    one_of("dialect", dialect, ["duckdb", "postgres", "spark"])
    source = SqlSource(None)
    options = {"by": by, "weight": weight, "pos_label": pos_label, "threshold": threshold}
    request = Request.parse(source, label, score, {**options, "missing": missing})
    named = measures.choose(metrics, False, label is not None, missing)
    query = metrics_table(request.with_amounts(source, named_amounts(named)), named)
    return _reading(table, lambda parts: source.write(query, dialect, parts))


def summary_sql(
    source: str | Sequence[str] | RawSql,
    label: str | None,
    score: Any,
    *,
    dialect: str = "duckdb",
    by: str | Sequence[str] | None = None,
    pos_label: Any = None,
    digits: int | None = 3,
) -> str:
    """The table of `summarize`, as a query in any SQLGlot dialect. `source` is as in `to_sql`.

    Rows with a bad score or a third label count under a null score, which is refused when read.

    >>> import duckdb
    >>> rows = fe.raw_sql("SELECT * FROM (VALUES (0, 0.3121), (1, 0.3124), (1, 7)) AS t(y, p)")
    >>> database = duckdb.connect()
    >>> database.sql(fe.summary_sql(rows, "y", "p", dialect="duckdb")).fetchall()
    [(0.312, 2, 1, 1), (None, 1, 1, 0)]
    """
    require_sqlglot()
    # Imported here, so that the base install needs no sqlglot.
    from frame_eval.engines.sql.portable import summary_statement

    columns = SqlSource(None)
    request = Request.parse(columns, label, score, {"by": by, "pos_label": pos_label})
    layout = request.layout
    is_one_problem = layout.kind is Kind.BINARY and not (layout.names_models or layout.relevant)
    if not is_one_problem or request.outcomes or request.keys.has_subtotals:
        raise EvalError(
            "summary_sql takes one plain label column, one score and plain keys. Write a query for"
            " each model or class, and ask for subtotals when you read the summary."
        )
    query = summarize(request, digits)
    return _reading(source, lambda parts: summary_statement(query, dialect, parts, columns.paths))


def _reading(table: str | Sequence[str] | RawSql, write: Callable[[Sequence[str]], str]) -> str:
    """The statement that `write` makes from the parts of the table's name."""
    if isinstance(table, RawSql):
        # The text may be a template, which no parser reads. So it replaces a name afterwards.
        stand_in = f"source_{uuid.uuid4().hex}"
        before, _, after = write([stand_in]).partition(stand_in)
        is_query = _QUERY.match(table.text) and not _HAS_ALIAS.fullmatch(table.text.strip())
        text = f"(\n{table.text}\n) AS source_rows" if is_query else table.text
        return before[:-1] + text + after[1:]  # without the name's quotes
    parts = table.split(".") if isinstance(table, str) else table
    is_listed = isinstance(parts, list | tuple) and 1 <= len(parts) <= 3
    if not is_listed or not all(isinstance(part, str) and part for part in parts):
        raise EvalError(
            f'table must be a name such as "scored" or "analytics.scored", not {table!r}.'
            " For a name that holds a dot, give a list of its parts."
        )
    return write(parts)
