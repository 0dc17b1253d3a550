"""`pl.col(score).eval`: Polars hands each group's rows, as lists, to the local engine.

An expression is built before any dtype is known, so its columns are read and checked as it runs.
"""

import functools
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Protocol

import numpy as np
import polars as pl

from frame_eval.checks.requirements import (
    InputRequirements,
    require_no_score_needed,
    requirements_for,
)
from frame_eval.engines.local.codes import Groups
from frame_eval.engines.local.compiler.queries import Program
from frame_eval.engines.local.execute import execute
from frame_eval.engines.local.read.columns import Input, Reader
from frame_eval.errors import EvalError, number, one_of, unknown
from frame_eval.formula.binary import DEFAULT_THRESHOLD, Binary
from frame_eval.formula.classes import per_class
from frame_eval.formula.columns import ROW_THRESHOLD
from frame_eval.formula.operations import Array
from frame_eval.formula.term import Term, as_term
from frame_eval.hosts.cache import compiled
from frame_eval.hosts.polars_host import PolarsFrame
from frame_eval.metrics.averaging import is_cell
from frame_eval.metrics.registry import Metric, MetricLike, by_name, resolve
from frame_eval.queries.measures import require_no_label
from frame_eval.queries.query import Output, Query
from frame_eval.queries.shapes import PerGroup
from frame_eval.reading import inputs
from frame_eval.reading.examples import is_absent, is_kept, is_positive
from frame_eval.request.request import Request
from frame_eval.request.source import Column, Source, telling_values
from frame_eval.request.wrappers import Counts, Graded, Outcomes, Soft
from frame_eval.threads import claim_threads

_OPTIONS = ("weight", "pos_label", "threshold", "missing")


class MetricMethod(Protocol):
    """`ExpressionEvaluator.metric`, with the metric chosen."""

    def __call__(
        self,
        label: str | pl.Expr | Soft | Graded | Outcomes | None,
        *,
        weight: str | pl.Expr | None = None,
        pos_label: Any = None,
        threshold: float | str | pl.Expr | None = None,
        missing: Literal["raise", "drop", "unretrieved"] = "raise",
        **parameters: Any,
    ) -> pl.Expr: ...


class ExpressionEvaluator:
    """Every binary metric, as a method that gives one value a group, named `<score>_<metric>`.

    >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
    >>> df.select(pl.col("p").eval.roc_auc("y"), pl.col("p").eval.fbeta("y", beta=2)).to_dicts()
    [{'p_roc_auc': 0.75, 'p_fbeta_2': 0.5}]
    """

    def __init__(self, score: pl.Expr) -> None:
        self._score = score

    def metric(
        self,
        metric: MetricLike,
        label: str | pl.Expr | Soft | Graded | Outcomes | None,
        *,
        weight: str | pl.Expr | None = None,
        pos_label: Any = None,
        threshold: float | str | pl.Expr | None = None,
        missing: Literal["raise", "drop", "unretrieved"] = "raise",
        **parameters: Any,
    ) -> pl.Expr:
        """A metric by name or as an object, custom ones too. Further keywords are its parameters.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> profit = fe.metrics.from_counts("profit", lambda c: 10 * c.tp - 3 * c.fp)
        >>> df.select(pl.col("p").eval.metric(profit, "y", threshold=0.3)).to_dicts()
        [{'p_profit': 17.0}]
        """
        name, ready = resolve(_with_parameters(metric, parameters) if parameters else metric)
        value = metric_expression(ready, self._score, label, weight, pos_label, threshold, missing)
        return value.name.suffix(f"_{name}")

    def __getattr__(self, name: str) -> MetricMethod:
        if name not in by_name():
            raise AttributeError(str(unknown("metric", name, by_name())))
        method = functools.partial(self.metric, name)
        method.__doc__ = by_name()[name].formula.__doc__
        return method

    def __dir__(self) -> list[str]:
        return ["metric", *(name for name, m in by_name().items() if not m.takes_classes)]


def _with_parameters(metric: MetricLike, parameters: dict[str, Any]) -> MetricLike:
    found = by_name().get(metric) if isinstance(metric, str) else metric
    if not callable(found):
        return metric  # for `resolve` to refuse
    valid = [*found.parameters.parameters, *_OPTIONS]
    for name in parameters:
        if name not in valid:
            raise unknown("option", name, valid)
    return found(**parameters)


def metric_expression(
    metric: Metric,
    score: pl.Expr,
    label: Any,
    weight: Any = None,
    pos_label: Any = None,
    threshold: Any = None,
    missing: Any = "raise",
) -> pl.Expr:
    """The metric of each group's rows, under the score's name."""
    one_of("missing", missing, ["raise", "drop", "unretrieved"])
    if has_unretrieved := missing == "unretrieved":
        require_no_score_needed(metric, single_label=False)
    if label is None:
        require_no_label(metric)
    columns, options = {"score": score}, {"pos_label": pos_label, "missing": missing}
    is_soft, are_counts = isinstance(label, Soft), isinstance(weight, Counts)
    given = {
        "label": label.reference if isinstance(label, Soft | Graded) else label,
        "weight": weight.reference if are_counts else weight,
    }
    if isinstance(label, Outcomes):
        given |= {"label": None, "positives": label.positives, "negatives": label.negatives}
        options["label"] = Outcomes("positives", "negatives")
    is_default = threshold is None
    cut = DEFAULT_THRESHOLD if is_default else ROW_THRESHOLD
    if isinstance(threshold, numbers.Number):
        cut, threshold = as_term(number("threshold", threshold)), None
    for argument, reference in (given | {"threshold": threshold}).items():
        if reference is not None:
            columns[argument] = _as_expression(argument, reference)
            options[argument] = argument
    if isinstance(label, Soft | Graded):
        options["label"] = replace(label, reference="label")
    options["amounts"] = amounts = {term: f"amount {term.value.name!r}" for term in metric.amounts}
    columns |= {argument: pl.col(term.value.name) for term, argument in amounts.items()}
    options |= {"weight": Counts("weight")} if are_counts and "weight" in columns else {}

    # The formula is made now, since a user's own may read variables that change before it runs.
    are_rows, weighted = (
        are_counts or weight is None,
        "weight" in columns or is_soft or isinstance(label, Outcomes),
    )
    problem = Binary(
        weighted, threshold=cut, are_counts=are_rows, soft=is_soft, has_unretrieved=has_unretrieved
    )
    problem = replace(problem, graded="all") if isinstance(label, Graded) else problem
    formula = metric.in_range(metric.of(problem))
    if metric.takes_classes:
        raise EvalError(
            f"{metric.name} needs several classes, so it has no expression. Ask the frame or its"
            " group-by for it, with .eval.metrics(...)."
        )
    requirements = requirements_for({metric.name: metric}, [formula], default_threshold=is_default)
    names = {
        key: column.meta.output_name(raise_if_undetermined=False) for key, column in columns.items()
    }
    measure = _Measure(names, options, per_class(formula), requirements)
    lists = [column.implode() for column in columns.values()]
    value = pl.map_batches(lists, measure, pl.Float64, is_elementwise=True)
    return value.cast(pl.Int64) if is_cell(metric) and are_rows and not is_soft else value


def _as_expression(argument: str, reference: Any) -> pl.Expr:
    if not isinstance(reference, str | pl.Expr):
        raise EvalError(
            f"In an expression, {argument} is a column's name or another expression, not"
            f" {type(reference).__name__}."
        )
    return pl.col(reference) if isinstance(reference, str) else reference


@dataclass(frozen=True, eq=False)
class _Measure:
    """What Polars calls, with a list of values for each argument and group."""

    # Each argument's name for messages. None where a selector leaves it open.
    names: Mapping[str, str | None]
    options: Mapping[str, Any]
    formula: Term
    requirements: InputRequirements

    def __call__(self, lists: Sequence[pl.Series]) -> pl.Series:
        claim_threads()
        new_host = partial(_GroupLists, self.names, lists)
        host, program = compiled(new_host, _query, self.options, self.formula, self.requirements)
        try:
            values = host.run(program)
        except EvalError:
            # Groups may differ in their negative label. Those that share one are judged together.
            if len(alike := host.by_negative_label(program.query.request)) < 2:
                raise
            parts = (
                _GroupLists(self.names, [own[groups] for own in lists]).run(program)
                for groups in alike
            )
            values = pl.concat(parts)[np.argsort(np.concatenate(alike))]
        return values.alias(lists[0].name)


def _query(
    source: Source, options: Mapping[str, Any], formula: Term, requirements: InputRequirements
) -> Query:
    request = Request.parse(source, options.get("label"), "score", options)
    return Query(
        request.with_amounts(source, options["amounts"]),
        PerGroup(),
        [Output("value", pl.Float64, formula)],
        requirements,
    )


class _GroupLists(PolarsFrame):
    """Several groups' rows, end to end. Its columns are named after the arguments."""

    streams = False

    def __init__(self, names: Mapping[str, str | None], lists: Sequence[pl.Series]) -> None:
        sizes = _sizes(lists[0])
        self._groups = Groups(np.arange(len(sizes), dtype=np.int32).repeat(sizes), len(sizes), ())
        columns, self._given = {}, {}
        for (argument, name), values in zip(names.items(), lists, strict=True):
            flat = values.explode(empty_as_null=False, keep_nulls=False).alias(argument)
            if not np.array_equal(own := _sizes(values), sizes):
                if argument == "label" or (own != 1).any():
                    raise EvalError(
                        f"The score and the {argument} have different numbers of rows. Give both"
                        " the same .filter(...)."
                    )
                # It is a literal, or an aggregate of the group.
                flat = flat[np.minimum(self._groups.codes, len(flat) - 1)]
            columns[argument], self._given[argument] = (
                flat,
                Column(name or values.name, argument, flat.dtype),
            )
            if flat.dtype.is_nested():
                raise EvalError(
                    f"The {argument} column {name or values.name!r} holds {flat.dtype}, and an"
                    " expression takes one value a row. For several classes, use the frame's .eval."
                )
        self._rows = Input(columns)

    def columns(self, reference: Any) -> list[Column]:
        return [self._given[reference]]

    def sample(self, column: Column) -> list[Any]:
        return telling_values(self._rows[column])

    def run(self, program: Program) -> pl.Series:  # type: ignore[override]
        return execute(program, self._rows, self._groups)[0]

    def by_negative_label(self, request: Request) -> list[Array]:
        """The groups, in sets that have the same least negative label."""
        if request.outcomes or not request.layout.two_valued():
            return []
        label = request.layout.labels[0]
        counts = ~is_positive(label, request.pos_label)
        if (kept := is_kept(request, request.layout.models)) is not None:
            counts &= kept
        if (absent := is_absent(request)) is not None:
            counts &= ~absent
        negative = Reader()(inputs.label(label).filter(counts)).min().alias("negative")
        least = self._rows.frame().group_by(group=pl.Series(self._groups.codes)).agg(negative)
        every = pl.DataFrame({"group": np.arange(self._groups.count, dtype=np.int32)})
        sets = (
            every.join(least, on="group", how="left", maintain_order="left")
            .group_by("negative", maintain_order=True)
            .agg("group")
        )
        return (
            [groups.to_numpy() for groups in sets["group"]] if sets["negative"].count() > 1 else []
        )


def _sizes(lists: pl.Series) -> Array:
    return lists.list.len().fill_null(0).to_numpy()
