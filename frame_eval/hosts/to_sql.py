"""`to_sql`: the query behind `metrics`, as text."""

from collections.abc import Sequence
from typing import Any, Literal

from frame_eval.errors import EvalError, one_of
from frame_eval.metrics.registry import MetricsLike


def to_sql(
    table: str | Sequence[str],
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
    every name as the database spells it, without quotes.

    >>> import duckdb
    >>> database = duckdb.connect()
    >>> _ = database.execute("CREATE TABLE scored AS FROM (VALUES (0, 0.1), (1, 0.9)) AS t(y, p)")
    >>> database.sql(fe.to_sql("scored", "y", "p", metrics=["roc_auc"])).fetchall()
    [(2, 1, 1.0)]
    """
    # Imported here, so that importing the package stays quick.
    from frame_eval.engines.sql.source import SqlSource
    from frame_eval.queries import measures
    from frame_eval.queries.tables import metrics_table
    from frame_eval.request.request import Request

    one_of("dialect", dialect, ["duckdb", "postgres", "spark"])
    parts = table.split(".") if isinstance(table, str) else table
    is_listed = isinstance(parts, list | tuple) and 1 <= len(parts) <= 3
    if not is_listed or not all(isinstance(part, str) and part for part in parts):
        raise EvalError(
            f'table must be a name such as "scored" or "analytics.scored", not {table!r}.'
            " For a name that holds a dot, give a list of its parts."
        )
    source = SqlSource(None)
    options = {"by": by, "weight": weight, "pos_label": pos_label, "threshold": threshold}
    request = Request.parse(source, label, score, {**options, "missing": missing})
    resolved = measures.choose(metrics, False, label is not None, missing)
    return source.write(metrics_table(request, resolved), dialect, parts)
