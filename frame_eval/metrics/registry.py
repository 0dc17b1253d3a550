"""The `Metric` type, and the registry of built-in metrics."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, is_dataclass, replace
from typing import Any, Literal, SupportsIndex, TypeAlias

import polars as pl

from frame_eval.errors import EvalError, unknown
from frame_eval.formula.binary import Binary, Sweep
from frame_eval.formula.classes import Classes
from frame_eval.formula.columns import THRESHOLD, amounts_in
from frame_eval.formula.term import Term, walk

Family: TypeAlias = Literal[
    "count", "ranking", "probability", "multiclass", "ordinal", "multilabel"
]


@dataclass(frozen=True, eq=False, repr=False)
class Metric:
    """A named formula. Call one that has parameters to set them: `fbeta(2)`."""

    name: str
    family: Family
    formula: Callable[..., Term]
    lower: float = 0.0
    upper: float = 1.0
    higher_is_better: bool | None = True
    aliases: tuple[str, ...] = ()
    # The formula for a single-label problem as a whole, if it is not an average over classes.
    whole: Callable[..., Term] | None = None
    # What a class counts as in an average when its own value is undefined; None skips it.
    if_undefined: float | None = None
    # For a proportion, its denominator, as a function of the formula's argument.
    trials: Callable[[Any], Term] | None = None
    # The derivatives of the value in the weight of positives, and of negatives, at each score.
    gradient: Callable[[Sweep], tuple[Term, Term]] | None = None
    # The metric's dedicated interval method, as a value of `uncertainty.methods.Method`.
    interval: str | None = None
    # The metric that this one rescales linearly, and whose interval it reuses.
    rescales: Metric | None = None
    # The metric whose macro average this one is, for a single-label problem as a whole.
    macro_of: Metric | None = None
    # Whether resampling shifts the value, so that a bootstrap interval would mislead.
    biased: bool = False
    # Whether it reads a row's rank or counts trials, which only whole numbers of rows allow.
    needs_whole_rows: bool = False
    # Whether it is a p-value. It then assumes independent rows, and cannot be averaged.
    is_a_test: bool = False
    arguments: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # `help` and notebooks then show the formula's own parameters and description.
        text = inspect.getdoc(self.formula) or ""
        if self.parameters.parameters and not self.arguments:
            text = f"fe.metrics.{self.name}{self.parameters}\n\n{text}"
        vars(self).update(__signature__=self.parameters, __doc__=text)

    def __call__(self, *args: Any, **kwargs: Any) -> Metric:
        try:
            arguments = self.parameters.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise EvalError(
                f"{self.name} takes only its own parameters, and no data: {error}. Compute it with"
                f" df.eval.metrics(label, score, metrics=[{self.usage}])."
            ) from None
        arguments = {name: _frozen(value) for name, value in arguments.items()}
        suffix = "".join(f"_{_as_suffix(v)}" for v in arguments.values() if v is not None)
        metric = replace(self, name=self.name + suffix, arguments=arguments)
        metric.of(Binary())  # formulas check their own arguments
        return metric

    def __repr__(self) -> str:
        return f"<metric {self.name}>"

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        # Pickle cannot find a built-in formula, because its name is bound to the metric.
        if self.registered_as is None:
            return super().__reduce_ex__(protocol)
        return _built_in, (self.registered_as, self.name, self.arguments)

    @property
    def registered_as(self) -> str | None:
        return next((name for name, m in REGISTRY.items() if m.formula is self.formula), None)

    @property
    def parameters(self) -> inspect.Signature:
        return _parameters_of(self.formula)

    @property
    def usage(self) -> str:
        if (name := self.registered_as) is None:
            return "metric"
        parameters = ", ".join(self.parameters.parameters)
        return f"fe.metrics.{name}({parameters})" if parameters else f"fe.metrics.{name}"

    @property
    def description(self) -> str:
        return (self.formula.__doc__ or "").partition("\n")[0]

    @property
    def takes_classes(self) -> bool:
        """Whether its formula is over all the classes, and has no binary form."""
        return self.family in ("multiclass", "ordinal", "multilabel")

    @property
    def reads_decisions(self) -> bool:
        """Whether the metric needs only predicted labels, and no scores."""
        return self.family in ("count", "ordinal", "multilabel")

    @property
    def reads_threshold(self) -> bool:
        return THRESHOLD in set(walk([self.on(Binary().sweep())]))

    @property
    def amounts(self) -> list[Term]:
        """The columns of amounts that the formula names."""
        has_text = any(isinstance(value, str) for value in self.arguments.values())
        may_name = self.family in ("count", "ranking") and (has_text or not self.registered_as)
        return amounts_in(self.of(Binary())) if may_name else []

    def on(self, inputs: object) -> Term:
        """Apply the formula to its family's input, such as `Cells` or a `Sweep`."""
        return self.formula(inputs, **self.arguments)

    def of(self, problem: Binary) -> Term:
        """The metric's term for a binary problem."""
        if self.needs_whole_rows and (problem.is_sampled or problem.prevalence is not None):
            what = "needs a number of trials" if self.is_a_test else "reads each row's rank"
            raise EvalError(
                f"{self.name} {what}, which sampling weights and prevalence leave"
                " undefined. Leave them out. For identical rows, pass weight=fe.counts(column)."
            )
        if self.needs_whole_rows and problem.soft:
            raise EvalError(f"{self.name} needs whole rows, and fe.soft splits each in two.")
        if self.family == "count":
            return self.on(problem.cells())
        if self.family == "ranking":
            return self.on(problem.sweep())
        single_label = self.family != "multilabel"
        return self.on(Classes(problem, single_label) if self.takes_classes else problem)

    def in_range(self, term: Term) -> Term:
        """Clip a value to the metric's range, which rounding could otherwise exceed."""
        # A negative amount, such as a refund, can take a value out of its usual range.
        return term if self.amounts else term.clip(self.lower, self.upper)


MetricLike: TypeAlias = str | Metric
MetricsLike: TypeAlias = MetricLike | Iterable[MetricLike] | Mapping[str, MetricLike]

REGISTRY: dict[str, Metric] = {}


def metric(family: Family, **traits: Any) -> Callable[[Callable[..., Term]], Metric]:
    """Register a formula under its own name. Its docstring is its entry in the manual."""

    def register(formula: Callable[..., Term]) -> Metric:
        REGISTRY[formula.__name__] = Metric(formula.__name__, family, formula, **traits)
        return REGISTRY[formula.__name__]

    return register


def _built_in(registered_as: str, name: str, arguments: Mapping[str, Any]) -> Metric:
    base = REGISTRY[registered_as]
    return replace(base, name=name, arguments=arguments) if arguments else base


def by_name() -> dict[str, Metric]:
    return {name: m for m in REGISTRY.values() for name in (m.name, *m.aliases)}


def resolve(requested: object) -> tuple[str, Metric]:
    """Look up a metric and bind its default arguments. Return its column name and the metric."""
    match = requested
    if isinstance(requested, str):
        match = REGISTRY.get(requested) or by_name().get(requested) or _at_k(requested)
    if not isinstance(match, Metric):
        raise unknown("metric", requested, by_name())
    ready = match if match.arguments or not match.parameters.parameters else match()
    return requested if isinstance(requested, str) else ready.name, ready


def _at_k(text: str) -> Metric | None:
    """The metric that a string such as "ndcg@10" stands for."""
    if "@" not in text:
        return None
    stem, _, k = text.partition("@")
    if f"{stem}_at_k" not in REGISTRY or not re.fullmatch("[0-9]+", k):
        stems = (name.removesuffix("_at_k") for name in REGISTRY if name.endswith("_at_k"))
        raise unknown("metric", text, (f"{name}@10" for name in stems))
    return REGISTRY[f"{stem}_at_k"](int(k))


def named_amounts(arguments: object) -> dict[Term, str]:
    """The amounts of every metric among a call's arguments, each with its column's name."""
    if isinstance(arguments, Metric):
        return {amount: amount.value.name for amount in arguments.amounts}
    arguments = vars(arguments) if is_dataclass(arguments) else arguments
    if isinstance(arguments, Mapping):
        arguments = list(arguments.items())
    items = arguments if isinstance(arguments, list | tuple) else ()
    return {amount: name for item in items for amount, name in named_amounts(item).items()}


def resolve_all(requested: MetricsLike) -> dict[str, Metric]:
    if isinstance(requested, Mapping):
        return {str(name): resolve(item)[1] for name, item in requested.items()}
    several = isinstance(requested, Iterable) and not isinstance(requested, str)
    columns: dict[str, Metric] = {}
    for name, resolved in map(resolve, requested if several else [requested]):  # type: ignore[arg-type]
        if columns.setdefault(name, resolved).formula is not resolved.formula:
            raise EvalError(f"Two metrics are named {name!r}. Name them apart with a mapping.")
    return columns


def list_metrics() -> pl.DataFrame:
    """The built-in metrics, each with its family, range, direction and description.

    >>> fe.list_metrics().filter(name="log_loss").row(0)[:5]
    ('log_loss', 'probability', 0.0, inf, False)
    """
    columns = "name", "family", "lower", "upper", "higher_is_better", "description"
    values = {name: [getattr(m, name) for m in REGISTRY.values()] for name in columns}
    bounds = {"lower": pl.Float64, "upper": pl.Float64}
    return pl.DataFrame(values, schema_overrides=bounds, strict=False)


@functools.lru_cache
def _parameters_of(formula: Callable[..., Term]) -> inspect.Signature:
    return inspect.Signature(list(inspect.signature(formula).parameters.values())[1:])


def _frozen(value: Any) -> Any:
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else value


def _as_suffix(value: Any) -> str:
    return "_".join(map(str, value)) if isinstance(value, tuple) else str(value)
