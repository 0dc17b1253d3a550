"""What a query needs that only the local engine has. The others refuse it by these words."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from frame_eval.formula.classes import Scope, View
from frame_eval.formula.columns import ISOTONIC_BLOCK
from frame_eval.formula.term import Term, walk
from frame_eval.queries.query import Query
from frame_eval.queries.shapes import PerBin, PerRow, Procedure
from frame_eval.request.lists import holds_labels
from frame_eval.request.threshold import Lookup


class LocalNeed(NamedTuple):
    what: str
    way_out: str = "Collect the columns that it needs, or a sample, into Polars or pandas."


def local_needs(query: Query) -> Iterator[LocalNeed]:
    shape, layout = query.shape, query.request.layout
    if isinstance(shape, Procedure | PerRow):
        yield LocalNeed(shape.name)
    if isinstance(query.request.threshold, Lookup):
        way_out = "Join the thresholds to the rows, and pass that column as threshold=."
        yield LocalNeed("A mapping or table as threshold=", way_out)
    predictions = (c for model in layout.models for c in model.columns if layout.predicted)
    for column in (*layout.labels, *predictions):
        if holds_labels(column, layout.classes):
            way_out = "Make it a list of Booleans, or pass a mapping from class to column."
            yield LocalNeed(f"A list of labels, such as {column.name!r},", way_out)
    if isinstance(shape, PerBin) and shape.index is ISOTONIC_BLOCK:
        yield LocalNeed('strategy="isotonic"', 'Use "uniform" or "quantile".')
    if isinstance(shape, PerBin) and shape.resampled:
        yield LocalNeed("ci= on these bins, which needs the bootstrap,")
    for name, _, value in query.outputs:
        terms = [value] if isinstance(value, Term) else value or []
        for need in _needs_of(term for term in terms if isinstance(term, Term)):
            yield LocalNeed(f"{name}, which needs {need},")


def _needs_of(terms: Iterable[Term]) -> Iterator[str]:
    for term in walk(terms):
        if term.operation.local_only:
            yield term.operation.local_only
        elif isinstance(term.value, Scope) and term.value.view is View.BALANCED:
            yield "classes reweighted alike, as roc_auc_ovo does"
