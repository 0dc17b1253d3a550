"""Compiling terms over classes: the cases that each binarization makes, and their scans."""

import operator
from collections.abc import Collection, Sequence
from typing import Any

from frame_eval.engines.local import program
from frame_eval.engines.local.compiler.scans import compile_aggregates, compile_rows
from frame_eval.engines.local.kernels import take_rows
from frame_eval.engines.local.program import CasePlan, CaseStage, ExampleSchema, Plan, Scan
from frame_eval.formula import columns as c
from frame_eval.formula.classes import PER_KEYS, Binarization, Scope, by_scope
from frame_eval.formula.levels import operands
from frame_eval.formula.operations import CROSSINGS, Array
from frame_eval.formula.scoring import Scale, mirrored
from frame_eval.formula.steps import Graph, Key
from frame_eval.formula.term import Rows, Term, as_term, substitute, walk
from frame_eval.reading.binarizations import Recipe, predicted_class, recipes


def compile_plan(terms: Sequence[Term], schema: ExampleSchema, *, resampled: bool = False) -> Plan:
    """With `resampled`, the weights will have a leading axis of resamples."""
    terms = tuple(schema.specialize(terms))
    parts = walk(terms, {"resampled", "per_value"})
    scopes = by_scope(term for term in parts if term.args and term.args[0].rows is None)
    # The units come last, since their columns may read any other value.
    order = sorted(scopes, key=lambda key: key[0].binarization is Binarization.UNITS)
    stages = [_stage(*key, scopes[key], schema, resampled) for key in order]
    return _plan(terms, stages, _resampling([t for t in parts if t.op == "resampled"], schema))


def compile_table(
    terms: Sequence[Term],
    schema: ExampleSchema,
    keep: Term | None = None,
    origin: Sequence[Term] = (),
    thresholds: Sequence[float] | None = None,
    binarization: Binarization = Binarization.ONE_VS_REST,
) -> CaseStage:
    """The rows of the sweep or of the bins. Only one-vs-rest has a problem for each class."""
    if thresholds is not None and Scale.LOWER_IS_POSITIVE in schema.layout.scoring.scales:
        thresholds = mirrored(thresholds)
    keep = None if keep is None else schema.specialize([keep])[0]
    terms, origin = schema.specialize(terms), schema.specialize(origin)
    scan = compile_rows(terms, schema.partials, keep, origin, thresholds)
    by_class = binarization is Binarization.ONE_VS_REST
    return _case_stage(terms, Scope(binarization), by_class, scan, schema)


def compile_levels(
    terms: Sequence[Term], by_class: bool, schema: ExampleSchema
) -> program.LevelPlan:
    def of_op(op: str) -> program.Operands:
        inner = operands(terms, op)
        return program.Operands(tuple(inner), compile_plan(list(inner.values()), schema))

    terms = schema.specialize(terms)
    products = operands(terms, "with_reference") | operands(terms, "with_second")
    products |= operands(terms, "with_levels")
    clusters = _cluster_table(list(products.values()), by_class, schema) if products else None
    finish = _PairGraph().compile(terms)
    own, reference = of_op("of_level"), of_op("of_reference")
    return program.LevelPlan(by_class, own, reference, tuple(products), clusters, finish)


class _PairGraph(Graph):
    """The inputs "first" and "second" hold the rows of each pair's two levels."""

    def lower(self, term: Term) -> Key:
        if term.op not in ("first", "second"):
            return super().lower(term)
        return self.call(take_rows, Rows.LEVELS, self.on_rows(term.args[0], Rows.LEVELS), term.op)


def _plan(
    terms: tuple[Term, ...], stages: Sequence[program.Stage], resampling: program.Resampling | None
) -> Plan:
    graph, broadcasts = Graph(), list(map(_broadcasts, stages))
    outputs = [*([term.args[0] for term in own] for own in broadcasts), terms]
    *blocks, finish = graph.schedule(list(map(graph.value, stage)) for stage in outputs)
    reads_classes = any(Rows.CLASSES in set(step.inputs) for step in graph.steps)
    in_order = tuple(zip(broadcasts, blocks, stages, strict=True))
    return Plan(terms, in_order, finish, resampling, reads_classes)


def _broadcasts(stage: program.Stage) -> tuple[Term, ...]:
    if isinstance(stage, program.PerStage):
        return ()
    scans = [stage.scan, *(inner.scan for inner in getattr(stage, "sums", ()))]
    return tuple({t: None for scan in scans for t in scan.broadcasts if t.op == "broadcast"})


def _resampling(terms: Sequence[Term], schema: ExampleSchema) -> program.Resampling | None:
    if not terms:
        return None
    distinct = list(dict.fromkeys(term.args[0] for term in terms))
    plan = compile_plan(distinct, schema, resampled=True)._replace(terms=tuple(distinct))
    return program.Resampling(tuple(terms), plan, terms[0].value[1])


def _stage(
    scope: Scope, by_class: bool, terms: list[Term], schema: ExampleSchema, resampled: bool
) -> program.Stage:
    inner = [term.args[0] for term in terms]
    if scope.binarization in PER_KEYS:
        keys = [key for key in PER_KEYS[scope.binarization] if key in schema.columns]
        columns = tuple(term for term in walk(inner, CROSSINGS) if term.op == "per_value")
        plan = compile_plan([term.args[0] for term in columns], schema)
        return program.PerStage(tuple(terms), by_class, keys, columns, plan, Graph().compile(inner))
    scan = compile_aggregates(inner, schema.partials, resampled=resampled)
    if scope.binarization is Binarization.UNITS:
        return _unit_stage(terms, by_class, scan, schema)
    if resampled:
        scan = scan._replace(columns=scan.columns | {c.UNIT})
    return _case_stage(terms, scope, by_class, scan, schema)


def _case_stage(
    terms: Sequence[Term], scope: Scope, by_class: bool, scan: Scan, schema: ExampleSchema
) -> CaseStage:
    side = schema.baseline if scope.of_baseline else schema
    assert side is not None
    cases = compile_cases(scope.binarization, by_class, scan.columns, side)
    return CaseStage(tuple(terms), scope, cases, scan)


def _unit_stage(
    terms: Sequence[Term], by_class: bool, scan: Scan, schema: ExampleSchema
) -> program.UnitStage:
    columns = {term.args[0]: term for term in scan.columns if term.op == "per_unit"}
    sums = []
    for (scope, has_classes), totals in by_scope(columns).items():
        per_case = compile_rows([c.UNIT, *(total.args[0] for total in totals)], {})
        sums.append(_case_stage([columns[t] for t in totals], scope, has_classes, per_case, schema))
    return program.UnitStage(tuple(terms), by_class, tuple(sums), scan)


def _cluster_table(
    terms: Sequence[Term], by_class: bool, schema: ExampleSchema
) -> program.ClusterTable:
    stage = _unit_stage([], by_class, compile_rows([c.UNIT, *terms], {}), schema)
    broadcasts = _broadcasts(stage)
    plan = compile_plan([term.args[0] for term in broadcasts], schema)
    return program.ClusterTable(program.Operands(broadcasts, plan), stage)


def compile_cases(
    binarization: Binarization, by_class: bool, columns: Collection[Term], schema: ExampleSchema
) -> CasePlan:
    """`columns` are those that the cases must have, if their examples or recipes have them."""
    if binarization is Binarization.BALANCED:
        columns = {*columns, c.ACTUAL}
    own = recipes(binarization, schema.layout, schema.columns)
    # Finding the predicted class reads a column per class, so it is done once for all recipes.
    parts = walk(term for recipe in own[:2] for term in recipe.columns.values())
    shared = (*own[0].shared, *(term for term in parts if term.op == "position_of_greatest"))
    if binarization is Binarization.DISTANCES and not schema.layout.predicted:
        shared += (predicted_class(schema.layout),)
    compiled = tuple(_recipe(recipe, columns, _RecipeGraph(schema, shared)) for recipe in own)
    block, repeats = Graph(shares_casts=False).compile(shared), own[0].for_every_class
    return CasePlan(binarization, by_class, compiled, frozenset(columns), shared, block, repeats)


def _recipe(recipe: Recipe, needed: Collection[Term], graph: "_RecipeGraph") -> program.CaseRecipe:
    columns = {k: term for k, term in recipe.columns.items() if k in needed or k is c.CLASS}
    if c.SCORE in needed and not (c.SCORE in columns or c.SCORE in graph.schema.columns):
        columns[c.SCORE] = as_term(0)  # resampling sorts by score, even where there is none
    conditions = [] if recipe.only_if is None else [recipe.only_if]
    block = graph.compile([*columns.values(), *conditions])
    return program.CaseRecipe(
        tuple(columns), block, columns.get(c.CLASS, c.CLASS), bool(conditions)
    )


class _RecipeGraph(Graph):
    """Lowers the columns that say something of a class: its choice, its grade, its decision."""

    def __init__(self, schema: ExampleSchema, shared: Sequence[Term]) -> None:
        super().__init__(shared, shares_casts=False)
        self.schema = schema
        self._decisions: dict[Term, tuple[int, Recipe]] = {}

    def lower(self, term: Term) -> Key:
        if term is c.OF_CHOSEN_CLASS:
            return self.call(operator.getitem, program.CHOSEN, c.CLASS)
        if term is c.PREDICTED_GRADE:
            predicted = self.value(predicted_class(self.schema.layout))
            return self.call(operator.getitem, program.GRADES, predicted)
        if term.op == "flag" and str(term.value).startswith("flagged_of"):
            return self._decision(term)
        return super().lower(term)

    def _decision(self, term: Term) -> Key:
        """Whether an example's score for one class meets that class's threshold."""
        schema, graph = self.schema, self.fork()
        if not self._decisions:
            own = recipes(Binarization.ONE_VS_REST, schema.layout, schema.columns)
            self._decisions = {c.flagged_of(k): (k, recipe) for k, recipe in enumerate(own)}
        k, recipe = self._decisions[term]
        graph.precision = self.constant(schema.precisions[k])
        parts = dict(recipe.columns)
        if c.GROUP_THRESHOLD in set(walk([schema.flagged])):
            parts[c.GROUP_THRESHOLD] = c.threshold_of(k)
            inputs = program.THRESHOLDS, self.constant(k), program.GROUP
            graph.keys[c.threshold_of(k)] = self.call(class_thresholds, *inputs)
        return graph.value(substitute(schema.specialize([schema.flagged])[0], parts))


def class_thresholds(thresholds: Array, position: int, group: Array) -> Any:
    """Each example's threshold for one class, from a matrix of groups by classes."""
    return thresholds[group, position]
