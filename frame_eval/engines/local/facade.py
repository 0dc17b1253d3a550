"""All that a procedure in `inference` may use of the local engine.

A procedure's `find` is handed the `Problems` of one model in one grouping set, and gives a `Table`.
It asks for terms as it goes, so these functions compile them at each call.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from frame_eval.checks.requirements import InputRequirements
from frame_eval.engines.local import evaluate as executor
from frame_eval.engines.local.across import LevelTable
from frame_eval.engines.local.batch import GroupIds, Segments
from frame_eval.engines.local.bootstrap import Bootstrap
from frame_eval.engines.local.codes import Groups, encode
from frame_eval.engines.local.compiler.plans import compile_levels, compile_plan, compile_table
from frame_eval.engines.local.execute import adjusted
from frame_eval.engines.local.problems import Problems, require_few_cells
from frame_eval.engines.local.program import ExampleSchema
from frame_eval.engines.local.read.columns import Input
from frame_eval.engines.local.read.data import Data, Preparation
from frame_eval.engines.local.read.examples import ExampleReader, Examples
from frame_eval.engines.local.read.fits import FitFinder, Fits
from frame_eval.engines.local.read.levels import Split
from frame_eval.engines.local.regression import maximise
from frame_eval.engines.local.scan import Draws
from frame_eval.engines.local.shapes import LEVEL, Table
from frame_eval.engines.local.spellings import warn
from frame_eval.formula.classes import Binarization
from frame_eval.formula.columns import SCORE
from frame_eval.formula.operations import Array
from frame_eval.formula.term import Term
from frame_eval.request.layout import Layout
from frame_eval.request.request import Request

__all__ = [
    "LEVEL",
    "Bootstrap",
    "Data",
    "Examples",
    "FitFinder",
    "Fits",
    "GroupIds",
    "Groups",
    "Input",
    "Problems",
    "Segments",
    "Split",
    "Table",
    "adjusted",
    "encode",
    "evaluate",
    "evaluate_levels",
    "maximise",
    "one_problem",
    "read_problems",
    "require_few_cells",
    "tabulate",
    "warn",
]


def evaluate(
    problems: Problems,
    terms: Sequence[Term],
    bootstrap: Bootstrap | None = None,
    share: float = 1,
    *,
    draws: Draws | None = None,
    by_class: bool = False,
) -> list[Array]:
    """The values of terms over classes. With `by_class`, a group's value is repeated for its slots.

    Terms that resample need the `bootstrap`, whose progress bar they advance by `share` of a step.
    With `draws`, axis 0 has a value for each resample.
    """
    plan = compile_plan(terms, problems.examples.schema, resampled=draws is not None)
    if bootstrap is None:
        values = executor.evaluate(plan, problems, draws)
    else:
        values = bootstrap.evaluate(plan, problems, share)
    if not by_class:
        return values
    return [executor.aligned(problems, True, *pair) for pair in zip(terms, values, strict=True)]


def tabulate(
    problems: Problems,
    terms: Sequence[Term],
    keep: Term | None = None,
    binarization: Binarization = Binarization.ONE_VS_REST,
) -> tuple[Array, list[Array]]:
    """The cases, or the rows of the sweep or the bins, where `keep` holds: slots, and terms."""
    stage = compile_table(terms, problems.examples.schema, keep, binarization=binarization)
    return executor.tabulate(stage, problems)


def evaluate_levels(
    split: Split, terms: Sequence[Term], by_class: bool, bootstrap: Bootstrap, share: float
) -> list[Array]:
    """The values of terms of the levels, each level against the rest of its group."""
    plan = compile_levels(terms, by_class, split.whole.examples.schema)
    return LevelTable(plan, split, bootstrap, share).per_level(limited=False)


def read_problems(
    request: Request, rows: Input, requirements: Sequence[InputRequirements]
) -> Iterator[tuple[Data, Problems]]:
    """Each model's problems, for a request with no subtotals. Each has its own requirements."""
    data = Data(Preparation(request), rows)
    (grouping,) = data.grouping_sets()
    for model, own in zip(data.request.layout.models, requirements, strict=True):
        (examples,) = ExampleReader(data.request, [model], own).read(data.rows, data.classes)
        yield data, data.problems(examples, grouping, every_class=False)


def one_problem(layout: Layout, columns: dict[Term, Array]) -> Problems:
    """A binary problem of these cases."""
    schema = ExampleSchema(layout, frozenset(columns), [np.float64])
    group = np.zeros(len(columns[SCORE]), int)
    return Problems.of(Examples(schema, None, columns, pl.Series()), group, 1, 1, True)
