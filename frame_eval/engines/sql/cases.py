"""The input's rows as binary problems. Models, classes and subtotal levels are more keys."""

from dataclasses import dataclass
from functools import cached_property

from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql.as_sql import Translator
from frame_eval.engines.sql.nodes import Columns, Node
from frame_eval.engines.sql.table import Script, Table
from frame_eval.engines.sql.values import Reader, as_number, raw
from frame_eval.formula.classes import View
from frame_eval.formula.columns import LABEL, ROW_THRESHOLD, SCORE, WEIGHT
from frame_eval.request.layout import Kind, Model
from frame_eval.request.request import Request
from frame_eval.request.source import Column

LEVEL, MODEL, CLASS = "subtotal_level", "model_number", "class_key"
ACTUAL, PREDICTED = "actual", "predicted"
_KEPT, _IS_FLOAT32 = "is_kept", "is_float32"
_TERMS = {"is_positive": LABEL, "score": SCORE, "weight": WEIGHT, "cutoff": ROW_THRESHOLD}


@dataclass(frozen=True, eq=False)
class Cases:
    """A step with a row for each case, and the keys that tell its problems apart."""

    script: Script
    name: str
    keys: list[str]
    is_weighted: bool
    is_float32: Node

    def translator(self) -> Translator:
        known = {term: n.column(name) for name, term in _TERMS.items()}
        return Translator(Table(self.script, self.name, self.keys), known, self.is_float32)


class Frame:
    """The steps from the input to the cases. Each is written when first needed."""

    def __init__(self, script: Script, request: Request, input_step: str) -> None:
        self.script, self.request, self.input = script, request, input_step
        self.read = Reader(request, script.dialect)
        self._layout = layout = request.layout
        # What tells the groups apart, in the order that they sort.
        self.keys = [f"key_{k + 1}" for k in range(len(request.keys.columns))]
        self.keys += [LEVEL] * request.keys.has_subtotals + [MODEL] * layout.names_models
        optional = {"weight": request.weight, "cutoff": request.threshold}
        self._shared = {k: as_number(c) for k, c in optional.items() if isinstance(c, Column)}
        self._kept = n.column(_KEPT) if request.drops_missing else n.TRUE
        precisions = {self.read.is_float32(c) for model in layout.models for c in model.columns}
        self._mixes_precisions = precisions not in ({n.TRUE}, {n.FALSE})
        self._is_float32 = n.column(_IS_FLOAT32) if self._mixes_precisions else precisions.pop()

    def admit(self, condition: Node) -> None:
        """The steps from here on read the input through this filter."""
        self.input = self.script.step(
            "checked", n.select({}, self.input, star=True, where=condition)
        )

    def class_columns(self, model: Model) -> list[Column]:
        """The columns whose values are classes."""
        layout = self._layout
        if layout.kind is Kind.SINGLE_LABEL:
            return [*layout.labels, *(model.columns if layout.predicted else ())]
        return [] if layout.class_col is None else [layout.class_col]

    @cached_property
    def classes(self) -> str:
        """A row for each class of the whole frame."""
        if self._layout.classes is not None:
            rows = [{CLASS: n.integer(k)} for k in range(len(self._layout.classes))]
            return self.script.step("classes", n.listed(rows))
        named: list[Columns] = [
            {CLASS: self.read.as_class(column), _KEPT: self.read.is_kept(model)}
            for model in self._layout.models
            for column in self.class_columns(model)
        ]
        seen = self.script.fan_out("classes_named", self.input, {}, named)
        distinct = n.select(n.columns([CLASS]), seen, where=self._kept, group_by=[CLASS])
        return self.script.step("classes", distinct)

    def totals(self) -> list[Columns]:
        """The keys of the groups that exist even with no row: those that no column divides."""
        levels = [k for k, level in enumerate(self.request.keys.levels) if not level]
        found = [
            {LEVEL: n.integer(level), MODEL: n.integer(model)}
            for level in levels
            for model in range(len(self._layout.models))
        ]
        return [{key: row[key] for key in self.keys if key in row} for row in found]

    def cases(self, view: View, per_class: bool) -> Cases:
        per_class = per_class and self._layout.kind is not Kind.BINARY
        keys = [*self.keys, *[CLASS] * per_class]
        name = self._view(view)
        return Cases(self.script, name, keys, "weight" in self._shared, self._is_float32)

    def outcomes(self) -> str:
        """A row for each single-label example, with its `ACTUAL` and `PREDICTED` class."""
        table = self._table()
        values = {ACTUAL: n.column(ACTUAL), PREDICTED: self._predicted(table)}
        return table.select("outcomes", {**n.columns(self._shared), **values}, self._kept)

    @cached_property
    def _examples(self) -> str:
        """A row for each row of the input, model and level."""
        keys, models = self.request.keys, self._layout.models
        shared = dict(zip(self.keys, map(raw, keys.columns), strict=False)) | self._shared
        rows = [self._example(number, model) for number, model in enumerate(models)]
        name = self.script.fan_out("examples", self.input, shared, rows)
        if not keys.has_subtotals:
            return name
        levels = [
            {LEVEL: n.integer(number)}
            | {
                key: n.column(key) if column in level else n.NULL
                for key, column in zip(self.keys, keys.columns, strict=False)
            }
            for number, level in enumerate(keys.levels)
        ]
        others = n.columns(key for key in (*shared, *rows[0]) if key not in levels[0])
        return self.script.fan_out("subtotalled", name, others, levels)

    def _example(self, number: int, model: Model) -> Columns:
        layout, read = self._layout, self.read
        row = {MODEL: n.integer(number)} if layout.names_models else {}
        if self.request.drops_missing:
            row[_KEPT] = read.is_kept(model)
        names = [CLASS] if layout.kind is Kind.LONG else [ACTUAL, PREDICTED]
        row.update(zip(names, map(read.as_class, self.class_columns(model)), strict=False))
        if PREDICTED in row:
            return row
        for k, column in enumerate(model.columns):
            suffix = "" if layout.kind in (Kind.BINARY, Kind.LONG) else f"_of_{k}"
            if layout.kind is not Kind.SINGLE_LABEL:
                row[f"is_positive{suffix}"] = read.is_positive(layout.labels[k])
            score = n.one_if(read.is_positive(column)) if layout.predicted else as_number(column)
            row[f"score{suffix}"] = score
            if self._mixes_precisions:
                row[f"{_IS_FLOAT32}{suffix}"] = read.is_float32(column)
        return row

    def _table(self) -> Table:
        return Table(self.script, self._examples, self.keys)

    def _view(self, view: View) -> str:
        if view is View.DROPPED:
            return self._rows("dropped", n.negated(self._kept))
        if view is View.EXAMPLES or self._layout.kind in (Kind.BINARY, Kind.LONG):
            return self._complete
        if view in (View.OWN, View.POOLED):
            return self._stacked
        return self._choices() if view is View.CHOICES else self._one_per_example(view)

    def _rows(self, hint: str, where: Node) -> str:
        return self.script.step(hint, n.select({}, self._examples, star=True, where=where))

    @cached_property
    def _complete(self) -> str:
        return self._rows("cases", self._kept) if self.request.drops_missing else self._examples

    def _of_classes(self, name: str) -> list[Node]:
        return [n.column(f"{name}_of_{k}") for k in range(len(self._layout.models[0].columns))]

    @cached_property
    def _stacked(self) -> str:
        rows = []
        for k, score in enumerate(self._of_classes("score")):
            row = {CLASS: n.integer(k), "score": score}
            if self._layout.kind is Kind.SINGLE_LABEL:
                row["is_positive"] = n.eq(n.column(ACTUAL), n.integer(k))
            else:
                row["is_positive"] = n.column(f"is_positive_of_{k}")
            if self._mixes_precisions:
                row[_IS_FLOAT32] = n.column(f"{_IS_FLOAT32}_of_{k}")
            rows.append(row)
        shared = n.columns([*self.keys, *self._shared])
        return self.script.fan_out("class_cases", self._complete, shared, rows)

    def _top_score(self, table: Table) -> Node:
        return table.define("top", n.call("greatest", *self._of_classes("score")))

    def _predicted(self, table: Table) -> Node:
        """The class with the top score, the first on a tie."""
        if self._layout.predicted:
            return n.column(PREDICTED)
        top, scores = self._top_score(table), self._of_classes("score")
        return n.first_of((n.eq(score, top), n.integer(k)) for k, score in enumerate(scores))

    def _choices(self) -> str:
        """A positive case for each example's class, and a false positive for each mistake."""
        actual, predicted = n.column(ACTUAL), n.column(PREDICTED)
        is_right = n.eq(actual, predicted)
        rows = [
            {CLASS: actual, "is_positive": n.TRUE, "score": n.one_if(is_right)},
            {CLASS: predicted, "is_positive": n.FALSE, "score": n.one_if(n.negated(is_right))},
        ]
        shared = n.columns([*self.keys, *self._shared])
        both = self.script.fan_out("both_classes", self.outcomes(), shared, rows)
        counts = n.any_of(n.column("is_positive"), n.lt(n.double(0), n.column("score")))
        return self.script.step("choices", n.select({}, both, star=True, where=counts))

    def _one_per_example(self, view: View) -> str:
        table, actual, scores = self._table(), n.column(ACTUAL), self._of_classes("score")
        values: dict[str, Node] = {"is_positive": n.TRUE, "score": n.pick(actual, scores)}
        if view is View.TOP:
            values["is_positive"] = n.eq(self._predicted(table), actual)
            values["score"] = self._top_score(table)
        elif view is View.RANK:
            truth = table.define("truth", values["score"])
            ahead = [
                n.when(n.lt(n.integer(k), actual), n.le(truth, score), n.lt(truth, score))
                for k, score in enumerate(scores)
            ]
            values["score"] = n.balanced(n.add, list(map(n.one_if, ahead)))
        if self._mixes_precisions:
            values[_IS_FLOAT32] = n.all_of(*self._of_classes(_IS_FLOAT32))
        hint = f"{view.name.lower()}_cases"
        return table.select(hint, {**n.columns(self._shared), **values}, self._kept)
