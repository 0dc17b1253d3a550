"""The keyword arguments that methods share: each one's type, its default and what it does."""

import functools
import inspect
import textwrap
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal, TypedDict, TypeVar, cast, get_args

from frame_eval.errors import unknown

Function = TypeVar("Function", bound=Callable[..., Any])


class Shared(TypedDict, total=False):
    by: Annotated[Any, None, "Group keys, or `fe.rollup`, `fe.cube` or `fe.grouping_sets` of them."]
    weight: Annotated[
        Any,
        None,
        "A column of sampling weights, or `fe.counts`. For money, see `fe.metrics.cost`.",
    ]
    pos_label: Annotated[Any, None, "The positive label. Inferred for Booleans, 0 / 1 and -1 / 1."]
    missing: Annotated[
        Literal["raise", "drop", "mask", "unretrieved"],
        "raise",
        'For a null or NaN: "raise", "drop" the row, "mask" its class, or "unretrieved".',
    ]
    ignore: Annotated[Any, None, "A label, or a list of labels, whose rows are left out."]
    classes: Annotated[
        Iterable[Any] | None,
        None,
        "The classes in a list column's order, or a mapping from their ids to names.",
    ]
    only: Annotated[Iterable[Any] | None, None, "The classes that get rows and enter an average."]
    class_col: Annotated[Any, None, "In a long frame, the column that names each row's class."]
    average: Annotated[
        Literal["auto", "macro", "weighted", "micro", "samples"] | None,
        "auto",
        'Over several classes: "macro", "weighted", "micro", "samples", or None for each.',
    ]


class Restated(Shared, total=False):
    prevalence: Annotated[float | None, None, "Restate a binary result at this share of positives."]


class Predictions(Restated, total=False):
    prediction: Annotated[Any, None, "A column of predicted labels, in place of `score`."]
    invalid: Annotated[
        Literal["raise", "wrong"], "raise", 'For a null or unknown prediction: "raise", or "wrong".'
    ]
    threshold: Annotated[
        Any,
        None,
        "A number, a column, a mapping per class or model, a `choose_threshold` table; else 0.5.",
    ]


class IntervalMethod(TypedDict, total=False):
    interval: Annotated[
        Literal["auto", "classic"] | None,
        None,
        '"auto", or "classic" for Wilson, DeLong and the bootstrap, as with `resamples` or `seed`.',
    ]


class Clustered(TypedDict, total=False):
    cluster: Annotated[Any, None, "A column, such as a user, whose rows were sampled together."]


class Resampling(IntervalMethod, Clustered, total=False):
    resamples: Annotated[int, 1000, "How many resamples the bootstrap draws."]
    seed: Annotated[int, 0, "The bootstrap's seed."]
    progress: Annotated[bool, True, "Whether a long bootstrap shows a progress bar."]


class IntervalLevel(TypedDict, total=False):
    ci: Annotated[float | None, None, "A confidence, such as 0.95. Adds `_low` and `_high`."]


class CurveOptions(Restated, IntervalLevel, IntervalMethod, total=False):
    pass


class SummaryOptions(Predictions, IntervalLevel, Resampling, total=False):
    pass


class TestOptions(Predictions, Resampling, total=False):
    pass


class Per(TypedDict, total=False):
    per: Annotated[Any, None, "A column, such as a query or fold: average over its values."]


class MetricsOptions(SummaryOptions, Per, total=False):
    pass


class CompareOptions(TestOptions, Per, total=False):
    pass


class DriftOptions(Shared, Clustered, total=False):
    pass


class GateOptions(Predictions, Clustered, total=False):
    pass


class RankOptions(GateOptions, Per, total=False):
    pass


class CalibrationOptions(Restated, IntervalLevel, Resampling, total=False):
    pass


class RowOptions(TypedDict, total=False):
    by: Annotated[Any, None, "Group keys."]
    pos_label: Annotated[Any, None, "The positive label. Inferred for Booleans, 0 / 1 and -1 / 1."]
    missing: Annotated[Literal["raise", "drop"], "raise", 'For a null or NaN: "raise", or "drop".']
    ignore: Annotated[Any, None, "A label, or a list of labels, whose rows are left out."]
    classes: Annotated[Iterable[Any] | None, None, "The classes in a list column's order."]
    threshold: Annotated[Any, None, "A number, a column or a `choose_threshold` table; else 0.5."]


def takes_options(method: Function) -> Function:
    """Expand `**options: Unpack[...]` in the signature and docstring, and refuse unknown ones."""
    signature = inspect.signature(method)
    *parameters, options = signature.parameters.values()
    lines = []
    for name, hint in get_args(options.annotation)[0].__annotations__.items():
        kind, default, meaning = get_args(hint)
        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters.append(inspect.Parameter(name, keyword, default=default, annotation=kind))
        lines += textwrap.wrap(f"{name}: {meaning}", 92, subsequent_indent="    ")
    names = dict.fromkeys(parameter.name for parameter in parameters[1:])

    @functools.wraps(method)
    def checked(*args: Any, **kwargs: Any) -> Any:
        for name in kwargs:
            if name not in names:
                raise unknown("option", name, names)
        return method(*args, **kwargs)

    summary, prompt, example = (inspect.getdoc(method) or "").partition(">>>")
    checked.__doc__ = "\n".join([summary.rstrip(), "", *lines, "", prompt + example])
    checked.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return cast(Function, checked)
