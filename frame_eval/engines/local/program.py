"""What the compiler makes and the executor runs. It holds no data, and `str` prints it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from frame_eval.formula.classes import Binarization, Scope
from frame_eval.formula.scoring import for_model
from frame_eval.formula.steps import Block, Key
from frame_eval.formula.term import NULL, Term
from frame_eval.request.layout import Layout
from frame_eval.uncertainty.options import Uncertainty

# Inputs of a recipe that are no columns: arrays with a value for each class, or for each slot.
CHOSEN, GRADES, THRESHOLDS = "chosen", "grades", "thresholds"
# The input that holds each example's group.
GROUP = "group"


@dataclass(frozen=True, eq=False)
class ExampleSchema:
    """What is known of one model's examples before any is read."""

    # It has this model alone.
    layout: Layout
    columns: frozenset[Term]
    # The float type that each of the model's columns came in.
    precisions: Sequence[Any]
    # The model's position, where the call's terms branch on it.
    branch: int | None = None
    # Whether a case meets its threshold.
    flagged: Term = NULL
    # Where the examples are partial aggregates: the column that holds each aggregate or bin index.
    partials: Mapping[Term, Term] = field(default_factory=dict)
    baseline: "ExampleSchema | None" = None

    def specialize(self, terms: Sequence[Term]) -> Sequence[Term]:
        """The terms, with this model's branches taken."""
        return terms if self.branch is None else [for_model(term, self.branch) for term in terms]


class Merge(NamedTuple):
    """An aggregate. Where a batch is split into chunks, their results are merged by `op`."""

    key: Key
    op: str
    # For a value per bin: the keys of each chunk's bins.
    bins: Key = None


class Carry(NamedTuple):
    """The aggregate of the chunks before this one, or after it, which a cumulative sum adds."""

    key: Key
    total: Key
    op: str
    reverse: bool


class Pass(NamedTuple):
    """One visit to the cases. An aggregate that holds another must wait for the next pass."""

    # It continues from the values that the earlier passes left.
    block: Block
    # Chunks keep no values between passes. This starts from the cases and the merged aggregates.
    restart: Block
    merges: tuple[Merge, ...] = ()
    carries: tuple[Carry, ...] = ()


class Scan(NamedTuple):
    """Terms of binary problems, computed on a `Batch`. The last pass gives them."""

    passes: tuple[Pass, ...]
    # The columns of the cases that it reads, and the values per problem that come from outside.
    columns: frozenset[Term]
    broadcasts: tuple[Term, ...]
    sorts: bool
    # Whether a large batch may be split into chunks.
    splits: bool
    # The table whose rows it gives, after each row's group. None gives a value for each group.
    table: object = None
    # Whether the outputs are followed by as many again, for one more row at the top of each group.
    has_origin: bool = False


class CaseRecipe(NamedTuple):
    """One case from each example. The block gives `columns`, and then which examples make one."""

    columns: tuple[Term, ...]
    block: Block
    # The term for the case's class.
    member: Term
    is_filtered: bool


class CasePlan(NamedTuple):
    """How a binarization makes cases of examples."""

    binarization: Binarization
    # Whether there is a problem for each class of a group, and not only for the group.
    by_class: bool
    recipes: tuple[CaseRecipe, ...]
    # The columns that the cases need. Those that no recipe makes carry over from the examples.
    columns: frozenset[Term]
    # What all the recipes read, and is computed once.
    shared_terms: tuple[Term, ...]
    shared: Block
    # Whether the only recipe is followed once for each class.
    repeats_recipe: bool


class CaseStage(NamedTuple):
    """A scan of the cases of one binarization. It gives the values of `terms`."""

    terms: tuple[Term, ...]
    scope: Scope
    cases: CasePlan
    scan: Scan


class UnitStage(NamedTuple):
    """A scan of the sampling units. Their columns are sums of what other scans give per case."""

    terms: tuple[Term, ...]
    by_class: bool
    sums: tuple[CaseStage, ...]
    scan: Scan


class PerStage(NamedTuple):
    """Aggregates over the values of `per`. `plan` gives `columns`, with each value as a group."""

    terms: tuple[Term, ...]
    by_class: bool
    keys: list[Term]
    columns: tuple[Term, ...]
    plan: "Plan"
    block: Block


Stage = CaseStage | UnitStage | PerStage


class Resampling(NamedTuple):
    """The `resampled` terms of a plan, and the plan of their distinct operands."""

    terms: tuple[Term, ...]
    plan: "Plan"
    options: Uncertainty


class Plan(NamedTuple):
    """Terms over classes: scans of binary problems, and the arithmetic that combines them."""

    terms: tuple[Term, ...]
    # Before each stage, a block gives the operands of the terms that are broadcast to its rows.
    stages: tuple[tuple[tuple[Term, ...], Block, Stage], ...]
    finish: Block
    resampling: Resampling | None
    # Whether a block needs to know how the classes belong to groups.
    reads_classes: bool


class Operands(NamedTuple):
    """Some terms, and the plan of their operands."""

    terms: tuple[Term, ...]
    plan: Plan


class ClusterTable(NamedTuple):
    """A stage that gives a row for each cluster, and the values that are broadcast to its cases."""

    broadcasts: Operands
    stage: UnitStage


class LevelPlan(NamedTuple):
    """Terms of the levels of `across`, or of their pairs."""

    by_class: bool
    own: Operands
    reference: Operands
    # The sums of products over the clusters that two levels share. `clusters` gives the factors.
    products: tuple[Term, ...]
    clusters: ClusterTable | None
    finish: Block


class SummaryPlan(NamedTuple):
    """The block gives these `names` for each case: its rounded and exact score, and its counts."""

    cases: CasePlan
    block: Block
    names: tuple[str, ...]
    digits: int | None


class BinPlan(NamedTuple):
    """A table of bins. For a bootstrap of each bin, the cases and the share of positives."""

    table: CaseStage
    cases: CasePlan | None = None
    observed: Plan | None = None


def listing(part: Any, terms: dict[Term, str], indent: str = "") -> Iterator[str]:
    """The lines that show a part of a program. `terms` names the values that stages give."""
    if isinstance(part, CaseStage):
        side = " of the baseline" * part.scope.of_baseline
        yield f"{indent}scan {part.scope.binarization.name}{side}"
        yield from listing(part.scan, terms, indent + "  ")
    elif isinstance(part, Scan):
        yield from [f"{indent}sort by group and falling score"] * part.sorts
        yield from _block_lines([each.block for each in part.passes], terms, indent, "pass")
    elif isinstance(part, Block):
        yield from _block_lines([part], terms, indent, "combine") if part.steps else ()
    elif isinstance(part, tuple):
        is_named = isinstance(part, UnitStage | PerStage | Resampling | Operands)
        yield from [f"{indent}{type(part).__name__}"] * is_named
        for item in part:
            yield from listing(item, terms, indent + "  " * is_named)
    if isinstance(part, Stage | Resampling | Operands) and part.terms:
        names = (terms.setdefault(term, f"t{len(terms)}") for term in part.terms)
        yield f"{indent}  as {', '.join(names)}"


def _block_lines(
    blocks: Sequence[Block], terms: dict[Term, str], indent: str, title: str
) -> Iterator[str]:
    names: dict[Key, str] = dict(terms)

    def name(key: Key) -> str:
        is_broadcast = isinstance(key, Term) and key.op == "broadcast"
        return "broadcast" if is_broadcast else names.get(key) or str(getattr(key, "value", key))

    for number, block in enumerate(blocks, 1):
        yield f"{indent}{title} {number}" if len(blocks) > 1 else f"{indent}{title}"
        names.update((key, str(value)) for key, value in block.constants.items())
        for function, inputs, output, _ in block.steps:
            yield f"{indent}  v{output} = {function.__name__}({', '.join(map(name, inputs))})"
            names[output] = f"v{output}"
    yield f"{indent}give {', '.join(map(name, blocks[-1].outputs))}"
