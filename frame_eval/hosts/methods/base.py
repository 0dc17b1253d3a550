"""The base class of the methods, which compiles and runs their queries."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

import pandas as pd

from frame_eval.engines.local.spellings import warn
from frame_eval.hosts.cache import compiled
from frame_eval.hosts.host import Host
from frame_eval.hosts.pandas_values import frame_to_polars
from frame_eval.metrics.registry import named_amounts
from frame_eval.queries.query import Query
from frame_eval.request.request import Request
from frame_eval.request.source import Source

Frame = TypeVar("Frame")

_SUMMARY_COLUMNS = ("n_neg", "n_pos", "n", "score")
# A summary counts each example once for each value of these.
_REPEATING = ("model", "class_label", "grouping_id")


class Methods(Generic[Frame]):
    def __init__(self, new_host: Callable[[], Host]) -> None:
        self._new_host = new_host

    def _run(
        self,
        build: Callable[..., Query],
        label: Any,
        score: Any,
        options: Mapping[str, Any],
        *arguments: Any,
        any_classes: bool = False,
    ) -> Frame:
        """Run the query `build(request, *arguments)`. It is cached, so `build` must be pure.

        With `any_classes`, predicted labels are multiclass unless an option says binary.
        """
        return self._answer(_query_of(build), label, score, options, any_classes, arguments)

    def _answer(
        self,
        build: Callable[..., Query],
        label: Any,
        score: Any,
        options: Mapping[str, Any],
        *arguments: Any,
    ) -> Frame:
        """Like `_run`, but `build` takes the source and the raw arguments, and parses them."""
        if isinstance(threshold := options.get("threshold"), pd.DataFrame):
            options = {**options, "threshold": frame_to_polars(threshold)}
        host, program = compiled(self._new_host, build, label, score, options, *arguments)
        _warn_of_misread_summary(host, program.query.request)
        result: Frame = host.run(program)
        return result


@functools.cache
def _query_of(build: Callable[..., Query]) -> Callable[..., Query]:
    def query(
        source: Source,
        label: Any,
        score: Any,
        options: Mapping[str, Any],
        any_classes: bool,
        arguments: tuple[Any, ...],
    ) -> Query:
        request = Request.parse(source, label, score, options, any_classes=any_classes)
        return build(request.with_amounts(source, named_amounts(arguments)), *arguments)

    return query


def _warn_of_misread_summary(host: Host, request: Request) -> None:
    if not all(name in host.names for name in _SUMMARY_COLUMNS):
        return
    if not request.has_counts:
        warn(
            "This table looks like a summary, but each row is read as one example. Pass"
            ' fe.outcomes("n_pos", "n_neg") as the label or, without labels, weight=fe.counts("n").'
        )
    if request.outcomes and request.outcomes.negatives.name == "n":
        warn('fe.outcomes takes the negatives second, and "n" counts all rows. Pass "n_neg".')
    apart = *request.keys.columns, *request.across.columns, request.layout.class_col, request.per
    for name in _REPEATING:
        is_apart = any(column is not None and column.name == name for column in apart)
        if name in host.names and not is_apart and host.may_vary(name):
            warn(
                f"This summary counts each example once for each {name!r}, and the call pools them."
                f" Put {name!r} in by, or keep one value of it and drop the column."
            )
