"""Compiling a query: what to read for each model, and the plan of its shape."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from frame_eval.engines.local.compiler import plans
from frame_eval.engines.local.program import BinPlan, ExampleSchema, SummaryPlan, listing
from frame_eval.engines.local.read.data import Preparation
from frame_eval.engines.local.read.examples import ExampleReader
from frame_eval.engines.local.streaming import PartialAggregates, PartialReader
from frame_eval.formula.binary import Binary
from frame_eval.formula.classes import Binarization, per_class
from frame_eval.formula.columns import CARRIED, LABEL, SCORE
from frame_eval.formula.steps import Graph
from frame_eval.formula.term import ONE, UNITY, Term, substitute
from frame_eval.queries import shapes
from frame_eval.queries.query import Query
from frame_eval.reading.binarizations import predicted_class
from frame_eval.request.layout import Kind


class ModelProgram(NamedTuple):
    position: int
    reader: ExampleReader | PartialReader
    # The plan of the query's shape. A procedure has none.
    plan: Any


@dataclass(frozen=True, eq=False)
class Program:
    """Everything about a call that does not depend on its data. `str` prints it."""

    query: Query
    preparation: Preparation
    models: tuple[ModelProgram, ...]
    # With this, Polars reduces the rows as they stream, and the program runs on its sums.
    partial: PartialAggregates | None
    # The programs of a `Combined` shape's queries.
    parts: tuple["Program", ...] = ()

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        if keys := self.query.request.keys.columns:
            yield f"group by {', '.join(map(str, keys))}"
        for _, reader, plan in self.models:
            if isinstance(reader, PartialReader):
                partials = reader.schemas[0].partials
                yield from (f"stream {name} = {term}" for term, name in partials.items())
            for model in getattr(reader, "models", ()):
                yield from (f"refuse if {rule.is_broken}" for rule in model.checks.rules)
                yield from (f"read {name} = {term}" for name, term in model.columns.items())
            yield from listing(plan, {})
        yield f"result {', '.join(self.query.schema)}"


def compile_query(query: Query, *, streams: bool = False) -> Program:
    """`streams` says whether the rows will come from a lazy frame."""
    if isinstance(query.shape, shapes.Combined):
        parts = tuple(map(compile_query, query.shape.queries))
        return Program(query, parts[0].preparation, (), None, parts)
    shape, partial = query.shape, PartialAggregates.of(query) if streams else None
    reads_rows = isinstance(shape, shapes.Procedure) and not shape.reads_counts
    repeats_rows = query.request.has_counts and (reads_rows or query.is_resampled)
    preparation = Preparation(query.request, repeats_rows=repeats_rows)
    request, models = preparation.request, []
    # A shape that adds columns to the rows reads them in its own way.
    for position in () if isinstance(shape, shapes.PerRow) else query.models:
        paired = [request.layout.models[m] for m in (position, query.baseline) if m is not None]
        reader = (
            PartialReader(partial, paired[0])
            if partial
            else ExampleReader(request, paired, query.requirements)
        )
        schema, *baseline = reader.schemas
        schema = replace(schema, baseline=baseline[0]) if baseline else schema
        models.append(ModelProgram(position, reader, _compile_shape(query, schema)))
    return Program(query, preparation, tuple(models), partial)


def _compile_shape(query: Query, schema: ExampleSchema) -> Any:
    terms = list(query.terms.values())
    match shape := query.shape:
        case shapes.PerGroup() | shapes.PerClassAndAverage():
            return plans.compile_plan(query.every_term, schema)
        case shapes.PerLevel() | shapes.OverPairs():
            return plans.compile_levels(query.every_term, query.by_class, schema)
        case shapes.PerThreshold():
            origin = [shape.origin[name] for name in query.terms] if shape.origin else []
            return plans.compile_table(terms, schema, shape.keep, origin, shape.thresholds)
        case shapes.PerBin():
            return _compile_bins(shape, terms, schema)
        case shapes.PerScore():
            return _compile_summary(shape, query.terms, schema)
        case shapes.PerCell(cells=None):
            return Graph().compile([predicted_class(schema.layout)])
        case shapes.PerCell():
            return plans.compile_plan(shape.cells or (), schema)
    return None


def _compile_bins(shape: shapes.PerBin, terms: list[Term], schema: ExampleSchema) -> BinPlan:
    kind, top_score = shape.binarization, shape.resampled[1:] if shape.resampled else ()
    table = plans.compile_table([*terms, *top_score], schema, shape.keep, binarization=kind)
    if shape.resampled is None:
        return BinPlan(table)
    # Each bin's cases are resampled as the examples of a binary frame.
    cases = plans.compile_cases(kind, table.cases.by_class, CARRIED, schema)
    binary = replace(schema, layout=replace(schema.layout, kind=Kind.BINARY), columns=CARRIED)
    observed = per_class(Binary(weighted=True).mean(LABEL))
    return BinPlan(table, cases, plans.compile_plan([observed], binary, resampled=True))


def _compile_summary(
    shape: shapes.PerScore, sums: Mapping[str, Term], schema: ExampleSchema
) -> SummaryPlan:
    (rounded,) = schema.specialize([shape.rounded])
    if partials := schema.partials:
        # A partial sum holds one rounded score. Its exact score is known if it has only one.
        low, high = partials[SCORE.min()], partials[SCORE.max()]
        terms = {"score": substitute(rounded, {SCORE: low}), "exact": low.filter(low == high)}
        terms |= {name: partials[total] for name, total in sums.items()}
    else:
        terms = {"score": rounded, "exact": SCORE}
        terms |= {name: substitute(total.args[0], {ONE: UNITY}) for name, total in sums.items()}
    cases = plans.compile_cases(
        Binarization.ONE_VS_REST, True, {*CARRIED, *partials.values()}, schema
    )
    return SummaryPlan(cases, Graph().compile(list(terms.values())), tuple(terms), shape.digits)
