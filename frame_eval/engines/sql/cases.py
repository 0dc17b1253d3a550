"""Turns input rows into binary cases. Models, classes and grouping sets become key columns."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from frame_eval.checks.rules import class_sources
from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql.as_sql import MODEL, SqlTranslator, is_model_among
from frame_eval.engines.sql.nodes import Columns, Node
from frame_eval.engines.sql.table import CteBuilder, Table
from frame_eval.engines.sql.values import SqlReader, raw
from frame_eval.formula.classes import Binarization, Scope
from frame_eval.formula.columns import (
    ACTUAL,
    CLASS,
    EXAMPLE_CELLS,
    GRADE,
    LABEL,
    OF_CHOSEN_CLASS,
    PREDICTED_GRADE,
    REPEAT,
    SCORE,
    UNIT,
    WEIGHT,
    flagged_of,
    is_carried,
)
from frame_eval.formula.scoring import Scale, for_model
from frame_eval.formula.term import Term, as_term, substitute, walk
from frame_eval.queries.query import Query
from frame_eval.reading import inputs
from frame_eval.reading.binarizations import Recipe, predicted_class, recipes
from frame_eval.reading.examples import example_columns, is_kept
from frame_eval.request.classes import grades_of
from frame_eval.request.layout import Kind, Layout, Model

GROUPING_SET, CLASS_KEY = "subtotal_level", str(CLASS.value)
_KEPT, _IS_FLOAT32 = "is_kept", "is_float32"


@dataclass(frozen=True, eq=False)
class CaseCte:
    """A CTE with a row for each case. `keys` identify the binary problem of each row."""

    ctes: CteBuilder
    name: str
    keys: list[str]
    columns: Mapping[Term, Node]
    is_float32: Node = n.FALSE

    @property
    def is_weighted(self) -> bool:
        return WEIGHT in self.columns

    def translator(self) -> SqlTranslator:
        return SqlTranslator(Table(self.ctes, self.name, self.keys), self.columns, self.is_float32)


class Frame:
    """The CTEs from the input to the cases. Each is written when first needed."""

    def __init__(self, ctes: CteBuilder, query: Query, input_cte: str, ids: list[str]) -> None:
        """`ids` are the input's columns."""
        self.ctes, self.request, self.input = ctes, query.request, input_cte
        self._query, self._layout, self._ids = query, query.request.layout, ids
        self.parts = dict.fromkeys(walk(query.every_term))
        # The key columns of a group, in sort order.
        self.keys = [f"key_{k + 1}" for k in range(len(self.request.keys.columns))]
        if self.request.keys.has_subtotals:
            self.keys.append(GROUPING_SET)
        if self._layout.names_models:
            self.keys.append(MODEL)
        self._columns = dict.fromkeys(example_columns(self.request, self._layout.models[0]))
        if any(term.op == "per_unit" for term in self.parts):
            self._columns[UNIT] = None
        precisions = {flag for m in self._layout.models for flag in self._are_float32(m)}
        self._mixes_precisions = precisions not in ({n.TRUE}, {n.FALSE})
        self._is_float32 = n.column(_IS_FLOAT32) if self._mixes_precisions else precisions.pop()
        self._written: dict[object, str] = {}
        self._more_keys: Columns = {}
        self.checks: list[str] = []

    def reader(self) -> SqlReader:
        return SqlReader(Table(self.ctes, self.input, []), self.request)

    @property
    def is_lower_positive(self) -> Node:
        scoring = self._layout.scoring
        if not (models := scoring.models_on(Scale.LOWER_IS_POSITIVE)):
            return n.FALSE
        return is_model_among(models) if scoring.is_mixed else n.TRUE

    def require(self, check: str) -> None:
        """Fail the query unless `problem` is null in the one-row CTE `check`."""
        self.checks.append(check)
        if self.ctes.dialect.guards_input:
            passed = self.ctes.dialect.guard(n.column("problem"), check)
            self.input = self.ctes.filter("checked", self.input, passed)

    def split(self, rows: str, more_keys: Columns) -> "Frame":
        """A copy that reads the CTE `rows` and also groups by `more_keys`. It keeps the classes."""
        other = copy.copy(self)
        other.input, other.keys = rows, [*self.keys, *more_keys]
        other._written, other._more_keys = {}, more_keys
        if self._layout.kind is not Kind.BINARY:
            other.classes = self.classes
        return other

    @cached_property
    def classes(self) -> str:
        """A CTE of the classes. If they come from the data, it flags the columns that hold each."""
        if self._layout.classes is not None:
            rows = [{CLASS_KEY: n.integer(k)} for k in range(len(self._layout.classes))]
            return self.ctes.add("classes", n.values_table(rows))
        read, sources = self.reader(), list(class_sources(self.request))
        flags = {flag.value: flag for _, _, flag in sources}
        named: list[Columns] = [
            {
                CLASS_KEY: read(inputs.class_of(column)),
                _KEPT: n.TRUE if kept is None else read(kept),
            }
            | {name: n.integer(int(other is flag)) for name, other in flags.items()}
            for column, kept, flag in sources
        ]
        cte = self.ctes.fan_out("classes_named", read.table.flush(), {}, named)
        seen = {name: n.call("max", n.column(name)) for name in flags}
        return Table(self.ctes, cte, [CLASS_KEY]).aggregate("classes", seen, where=n.column(_KEPT))

    def by_unit(self, keys: Sequence[Term]) -> "Frame":
        """The same cases, with the unit as one more key."""
        other = copy.copy(self)
        other.keys = [*self.keys, *(key.value for key in keys if key in self._columns)]
        return other

    def totals(self) -> list[Columns]:
        """The keys of the grand totals, which get a result row even if the input is empty."""
        if UNIT.value in self.keys or REPEAT.value in self.keys or self._more_keys:
            return []
        rows = [
            {GROUPING_SET: n.integer(number), MODEL: n.integer(model)}
            for number, grouping_set in enumerate(self.request.keys.grouping_sets)
            if not grouping_set
            for model in self._query.models
        ]
        return [{key: row[key] for key in self.keys if key in row} for row in rows]

    def keys_of(self, by_class: bool) -> list[str]:
        if by_class and self._layout.kind is not Kind.BINARY:
            return [*self.keys, CLASS_KEY]
        return self.keys

    def cases(self, scope: Scope, by_class: bool) -> CaseCte:
        if scope not in self._written:
            self._written[scope] = self._binarized(scope)
        names = [LABEL, SCORE, *filter(is_carried, self._columns)]
        if scope.binarization is Binarization.CELLS:
            names += EXAMPLE_CELLS
        columns = {term: n.column(str(term)) for term in names}
        cte, keys = self._written[scope], self.keys_of(by_class)
        return CaseCte(self.ctes, cte, keys, columns, self._is_float32)

    def outcomes(self) -> str:
        """A row for each single-label example: `actual`, `predicted`, and its weight as `cell`."""
        example = self._translator(self._binarized(Scope(Binarization.EXAMPLES)))
        weight = example(WEIGHT) if WEIGHT in self._columns else n.double(1)
        values = {"actual": example(ACTUAL), "predicted": example(predicted_class(self._layout))}
        return example.table.select("outcomes", {**values, "cell": weight})

    def _examples(self, of_baseline: bool) -> str:
        """A row for each row of the input, model and grouping set."""
        if of_baseline in self._written:
            return self._written[of_baseline]
        keys, read = self.request.keys, self.reader()
        shared = dict(zip(self.keys, map(raw, keys.columns), strict=False)) | dict(self._more_keys)
        rows = [self._example(number, of_baseline, read) for number in self._query.models]
        name = self.ctes.fan_out("examples", read.table.flush(), shared, rows)
        if keys.has_subtotals:
            grouping_sets = [
                {GROUPING_SET: n.integer(number)}
                | {
                    key: n.column(key) if column in grouping_set else n.NULL
                    for key, column in zip(self.keys, keys.columns, strict=False)
                }
                for number, grouping_set in enumerate(keys.grouping_sets)
            ]
            others = n.columns(key for key in (*shared, *rows[0]) if key not in grouping_sets[0])
            name = self.ctes.fan_out("subtotalled", name, others, grouping_sets)
        return self._written.setdefault(of_baseline, name)

    def _example(self, number: int, of_baseline: bool, read: SqlReader) -> Columns:
        """One model's columns, or the baseline's on the rows that it shares with that model."""
        models, baseline = self._layout.models, self._query.baseline
        pair = [models[number]] if baseline is None else [models[number], models[baseline]]
        model = pair[-1] if of_baseline else pair[0]
        row = {MODEL: n.integer(number)} if self._layout.names_models else {}
        if (kept := is_kept(self.request, pair)) is not None:
            row[_KEPT] = read(kept)
        for name, term in example_columns(self.request, model, pair).items():
            row[str(name)] = read(term) if name.is_flag else read.number(term)
        if UNIT in self._columns and self.request.unit_column is None:
            # SQL has no row numbers, but identical rows can share a unit.
            row[UNIT.value] = self.ctes.dialect.fingerprint(list(map(n.column, self._ids)))
        if self._mixes_precisions:
            flags = self._are_float32(model)
            row[_IS_FLOAT32] = n.all_of(*flags)
            if len(flags) > 1:
                row |= {f"{_IS_FLOAT32}_of_{k}": flag for k, flag in enumerate(flags)}
        return row

    def _are_float32(self, model: Model) -> list[Node]:
        is_computed, read = self._layout.takes_softmax(model), self.reader()
        return [n.FALSE if is_computed else read.is_float32(column) for column in model.columns]

    def _binarized(self, scope: Scope) -> str:
        name, hint = self._examples(scope.of_baseline), f"{scope.binarization.name.lower()}_cases"
        if self.request.drops_rows:
            kept, is_dropped = n.column(_KEPT), scope.binarization is Binarization.DROPPED
            name = self.ctes.filter("kept", name, n.negated(kept) if is_dropped else kept)
        layout, baseline, flagged = self._layout, self._query.baseline, self.request.binary.flagged
        if scope.of_baseline and baseline is not None:
            layout, flagged = layout.of_model(layout.models[baseline]), for_model(flagged, baseline)
        case_recipes = recipes(scope.binarization, layout, self._columns)
        if not case_recipes[0].columns:
            return name
        classes = self.classes if case_recipes[0].for_every_class else None
        if scope.binarization is Binarization.DISTANCES:
            classes = grades(self.ctes, self._layout, self.classes, CLASS_KEY)
            name = with_predicted_grade(self._translator(name), self._layout, classes, CLASS_KEY)
        if classes is not None:
            name = self.ctes.add("every_class", n.joined(n.select({}, name, star=True), classes))
        example = self._translator(name)
        if scope.binarization in (Binarization.CELLS, Binarization.MATCHES):
            example.known |= self._decisions(example, flagged)
        is_filtered = any(recipe.only_if is not None for recipe in case_recipes)
        rows = [self._case(recipe, example, is_filtered) for recipe in case_recipes]
        carried = [str(t) for t in self._columns if is_carried(t) and str(t) not in rows[0]]
        shared = n.columns([*self.keys, *carried])
        name = self.ctes.fan_out(hint, example.table.flush(), shared, rows)
        return self.ctes.filter(hint, name, n.column(_KEPT)) if is_filtered else name

    def _case(self, recipe: Recipe, example: SqlTranslator, is_filtered: bool) -> Columns:
        row = {
            k.value: example(v) if k.is_flag else example.number(v)
            for k, v in recipe.columns.items()
        }
        class_value = recipe.columns.get(CLASS, CLASS)
        if recipe.for_every_class:
            row[CLASS_KEY] = example(CLASS)
        elif class_value.op == "constant":
            row[CLASS_KEY] = n.integer(int(class_value.value))
        if is_filtered:
            row[_KEPT] = n.TRUE if recipe.only_if is None else example(recipe.only_if)
        if self._mixes_precisions:
            row[_IS_FLOAT32] = self._is_float32_of(class_value)
        return row

    def _is_float32_of(self, class_value: Term) -> Node:
        has_own_column = class_value.op == "constant" and len(self._layout.models[0].columns) > 1
        if has_own_column and self._mixes_precisions:
            return n.column(f"{_IS_FLOAT32}_of_{int(class_value.value)}")
        return self._is_float32

    def _decisions(self, example: SqlTranslator, flagged: Term) -> dict[Term, Node]:
        """Whether each class of an example is flagged, at the precision of its own scores."""
        decisions = {}
        for k, recipe in enumerate(recipes(Binarization.ONE_VS_REST, self._layout, self._columns)):
            translate = SqlTranslator(example.table, example.known, self._is_float32_of(as_term(k)))
            decisions[flagged_of(k)] = translate(substitute(flagged, recipe.columns))
        return decisions

    def _translator(self, examples: str) -> SqlTranslator:
        terms = (*self._columns, CLASS, GRADE, PREDICTED_GRADE)
        known = {term: n.column(str(term)) for term in terms}
        known[OF_CHOSEN_CLASS] = self.reader().is_chosen(known[CLASS])
        return SqlTranslator(Table(self.ctes, examples, self.keys), known)


def grades(ctes: CteBuilder, layout: Layout, classes: str, key: str) -> str:
    """The CTE of classes, each with its grade."""
    table, value, dtype = Table(ctes, classes, [], key), n.column(key), layout.labels[0].dtype
    if layout.classes is not None:
        grade = n.pick(value, list(map(n.double, grades_of(layout, layout.classes.to_list()))))
    elif isinstance(dtype, pl.Enum):
        labels = enumerate(map(ctes.dialect.text, dtype.categories))
        grade = n.case_when((n.eq(n.as_text(value), label), n.double(k)) for k, label in labels)
    else:
        grade = table.running("sum", n.double(1), descending=False)
    return table.select("grades", {key: value, GRADE.value: grade})


def with_predicted_grade(example: SqlTranslator, layout: Layout, grades: str, key: str) -> str:
    table = example.table
    predicted = table.column_for("predicted", example(predicted_class(layout)))
    renamed = {predicted: n.column(key), PREDICTED_GRADE.value: n.column(GRADE.value)}
    cte = table.ctes.add("predicted_grades", n.select(renamed, grades))
    table.join(cte, [PREDICTED_GRADE.value], [predicted])
    return table.flush()
