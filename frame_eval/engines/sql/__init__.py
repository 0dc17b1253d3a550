"""A query as one SELECT, for the engines that run it where the data is."""

import importlib.util
from collections.abc import Mapping, Sequence

from frame_eval.queries.query import Query
from frame_eval.request.source import Column


def write(
    query: Query,
    dialect: str,
    table: Sequence[str],
    paths: Mapping[Column, Sequence[str]],
    names: Sequence[str] | None = None,
) -> str:
    """`table` and `paths` are names in parts. `names` replaces those of the result's columns."""
    if importlib.util.find_spec("sqlglot") is None:
        raise ModuleNotFoundError(
            'DuckDB, Spark and to_sql need sqlglot. Install it: pip install "frame_eval[sql]"'
        )
    # Here, so that the base install needs no sqlglot.
    from frame_eval.engines.sql.dialects import DIALECTS
    from frame_eval.engines.sql.statement import statement

    DIALECTS[dialect].require_distinct(query.schema)
    DIALECTS[dialect].require_distinct(path[0] for path in paths.values())
    return statement(query, dialect, table, paths, names)
