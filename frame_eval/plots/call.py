"""One call's arguments, and the tables that the public methods give for them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, Self

import polars as pl

from frame_eval.formula.scoring import Scale
from frame_eval.metrics.registry import MetricsLike
from frame_eval.plots import text
from frame_eval.request.layout import Kind
from frame_eval.request.options import Predictions, Restated
from frame_eval.request.request import Request
from frame_eval.request.source import Source
from frame_eval.request.wrappers import Soft

CONFIDENCE = 0.95

_PREDICTIONS = set(Predictions.__annotations__)
_SUMMARIES = _PREDICTIONS | {"per", "correct"}
_CURVES = set(Restated.__annotations__) - {"average"}
# The user's options that are forwarded to each method.
_FORWARDED = {
    "metrics": _SUMMARIES,
    "compare": _SUMMARIES,
    "compare_groups": _SUMMARIES | {"across", "reference"},
    "gains": _CURVES,
    "confusion": _PREDICTIONS,
    "sweep": _CURVES,
    "pr": _CURVES,
    "calibration": _CURVES,
    "choose_threshold": _CURVES,
    "drift": _CURVES | {"across", "reference", "cluster"},
    "explain_change": _PREDICTIONS | {"across", "reference"},
}


class PlotSource(Source, Protocol):
    is_local: bool

    def collect(self, result: Any) -> pl.DataFrame: ...


@dataclass(frozen=True)
class Call:
    methods: object
    new_reader: Callable[[], PlotSource]
    label: Any
    score: Any
    options: Mapping[str, Any]
    any_classes: bool
    # Each table that was asked for by name: as the method returned it, and in Polars.
    kept: dict[str, tuple[Any, pl.DataFrame]] = field(default_factory=dict)

    @classmethod
    def parse(
        cls,
        methods: object,
        new_reader: Callable[[], PlotSource],
        label: Any,
        score: Any,
        options: Mapping[str, Any],
        *,
        any_classes: bool = False,
    ) -> Self:
        # Several methods will read each option, and an iterator can be read only once.
        options = {k: list(v) if isinstance(v, Iterator) else v for k, v in options.items()}
        if isinstance(label, Soft):  # soft labels have no intervals, so none is drawn by default
            options = {"ci": None, **options}
        return cls(methods, new_reader, label, score, options, any_classes)

    @cached_property
    def request(self) -> Request:
        """The parsed call, for its layout and keys. The methods validate the threshold."""
        reader, options = self.new_reader(), {**self.options, "threshold": None}
        return Request.parse(reader, self.label, self.score, options, any_classes=self.any_classes)

    @cached_property
    def _extreme_scores(self) -> pl.DataFrame:
        """A thinned sweep always keeps the least and the greatest score."""
        return self.table("sweep", max_points=2)

    @property
    def score_range(self) -> tuple[float, float]:
        return min_max(self._extreme_scores["threshold"])

    @property
    def prevalences(self) -> pl.Series:
        """Each curve's share of positives, once for each of its two extreme scores."""
        ends = self._extreme_scores
        positives = ends["tp"] + ends["fn"]
        return (positives / (positives + ends["fp"] + ends["tn"])).fill_nan(None)

    @property
    def plain_range(self) -> tuple[float, float]:
        """The range of the scores that are not wrapped, as by `fe.logits`."""
        return min_max(self._extreme_scores.filter(self.has_scale(Scale.PLAIN))["threshold"])

    @property
    def has_unit_scores(self) -> bool:
        """Whether every model's scores are within [0, 1], or are logits."""
        low, high = self.plain_range
        return low >= 0 and high <= 1 and not self.has_lower_positive

    @property
    def has_lower_positive(self) -> bool:
        return Scale.LOWER_IS_POSITIVE in self.request.layout.scoring.scales

    def has_scale(self, scale: Scale) -> pl.Expr:
        """Whether each row of a table belongs to a model whose scores have this scale."""
        layout = self.request.layout
        names = [model.name for model in layout.models if model.scale is scale]
        if layout.scoring.is_mixed and names:
            return pl.col("model").is_in(names)
        return pl.lit(bool(names))

    @property
    def confidence(self) -> Any:
        """The confidence of the intervals, or None if the user turned them off."""
        return self.options.get("ci", CONFIDENCE)

    @property
    def has_classes(self) -> bool:
        return self.request.layout.kind is not Kind.BINARY

    @property
    def takes_threshold(self) -> bool:
        return not (self.request.layout.predicted or self.request.classes.single_label)

    @property
    def has_threshold(self) -> bool:
        return self.options.get("threshold") is not None

    @property
    def is_group_by(self) -> bool:
        return bool(self.request.keys.columns) and self.options.get("by") is None

    @property
    def has_threshold_per_group(self) -> bool:
        table: Any = self.options.get("threshold")
        if isinstance(table, pl.LazyFrame):
            columns = table.collect_schema().names()
        else:
            columns = getattr(table, "columns", [])
        if hasattr(table, "set_index"):  # pandas may hold keys in the index
            columns = [*columns, *table.index.names]
        return any(key.name in map(str, columns) for key in self.request.keys.columns)

    @property
    def keys(self) -> list[str]:
        """Aliases for the keys in `table`, since Polars would read some names as patterns."""
        return [f"__key_{place}" for place in range(len(self.request.keys.columns))]

    @property
    def levels(self) -> list[str]:
        """Aliases for the columns of `across` in `table`."""
        return [f"__level_{place}" for place in range(len(self.request.across.columns))]

    def with_options(self, **options: Any) -> Self:
        """A copy with these options replaced. It shares `kept` with the original."""
        return replace(self, options={**self.options, **options})

    def table(self, method: str, name: str | None = None, /, **arguments: Any) -> pl.DataFrame:
        """Run a public method and collect its result. With a `name`, also store it in `kept`."""
        shared = {k: v for k, v in self.options.items() if k in _FORWARDED[method]}
        inputs = [self.score] if method == "drift" else [self.label, self.score]
        result = getattr(self.methods, method)(*inputs, **shared | arguments)
        table = self.new_reader().collect(result)
        if name is not None:
            self.kept[name] = result, table
        return table.rename(dict(zip(table.columns, self.keys + self.levels, strict=False)))

    def by_class(self, metrics: MetricsLike = ()) -> pl.DataFrame:
        """A summary with a row for each curve."""
        return self.table("metrics", metrics=metrics, average=None)

    def caveats(self) -> list[str]:
        """What a reader must know first: that values are estimates, or that rows were dropped."""
        request, notes = self.request, []
        if request.layout.is_soft:
            name = text.for_chart(request.layout.labels[0].name)
            notes.append(f"These are estimates from the soft labels “{name}”, not from outcomes.")
        if not (request.drops_rows or request.masks_missing):
            return notes
        options = {k: v for k, v in self.options.items() if k in _SUMMARIES - {"by", "threshold"}}
        counts = replace(self, options=options).table("metrics", metrics=(), per=None)
        if "class_label" in counts and not (request.masks_missing or request.layout.class_col):
            counts = counts.filter(class_label=pl.first("class_label"))  # each counts every row
        models = counts["model"] if request.layout.names_models else pl.lit("")
        counts = counts.group_by(model=models, maintain_order=True).agg(pl.sum("n", "n_dropped"))
        if counts["n_dropped"].sum():
            model, kept, dropped = max(counts.rows(), key=lambda row: row[2])
            whose = f" for “{text.for_chart(model)}”" if counts["n_dropped"].n_unique() > 1 else ""
            share = f": {text.percent(dropped / (kept + dropped))} of all rows"
            share = "" if request.masks_missing else share
            notes.append(f"{dropped:,} {_dropped(request)} left out{whose}{share}.")
        return notes


def _dropped(request: Request) -> str:
    if request.masks_missing:
        return "unknown labels or scores"
    if not request.ignored:
        return "rows with missing values"
    return "rows with ignored labels" + (" or missing values" if request.drops_missing else "")


def min_max(scores: pl.Series) -> tuple[float, float]:
    values = scores.to_numpy()
    return (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
