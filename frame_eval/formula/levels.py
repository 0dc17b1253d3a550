"""Terms for the levels of `across` and for pairs of levels. Operands are terms over classes."""

import functools
from collections.abc import Iterable

from frame_eval.formula.classes import Binarization
from frame_eval.formula.operations import AGGREGATES, CROSSINGS
from frame_eval.formula.term import Rows, Term, apply, column, walk, where

# The level as text. It supports comparisons, min and max.
LEVEL_NAME = column("level_name", Rows.LEVELS)
# Whether the level is one of the named references.
IS_REFERENCE = column("is_reference", Rows.LEVELS, flag=True)
# Whether a pair is of two levels, and not of one with itself.
ARE_DISTINCT = column("are_distinct", Rows.PAIRS, flag=True)


def of_level(term: Term) -> Term:
    """The term on each level's own rows."""
    return Term("of_level", (term,), Rows.LEVELS)


def of_reference(term: Term) -> Term:
    """The term on the rows of each level's reference."""
    return Term("of_reference", (term,), Rows.LEVELS)


def with_reference(of_unit: Term) -> Term:
    """The sum, over shared clusters, of the term in the level times the term in the reference."""
    return Term("with_reference", (of_unit,), Rows.LEVELS)


def with_levels(of_unit: Term) -> Term:
    """As `with_reference`, with the term summed over the reference levels other than this one."""
    return Term("with_levels", (of_unit,), Rows.LEVELS)


def first(term: Term) -> Term:
    """A term of the levels, for the first of each ordered pair."""
    return Term("first", (term,), Rows.PAIRS)


def second(term: Term) -> Term:
    return Term("second", (term,), Rows.PAIRS)


def with_second(of_unit: Term) -> Term:
    """As `with_reference`, for the two levels of a pair."""
    return Term("with_second", (of_unit,), Rows.PAIRS)


def operands(terms: Iterable[Term], op: str) -> dict[Term, Term]:
    """Map each subterm with the operation `op`, such as "of_level", to its operand."""
    return {part: part.args[0] for part in walk(terms, CROSSINGS) if part.op == op}


def of_rest(term: Term) -> Term:
    """Like `of_reference`, when the reference is all the other rows of the group.

    A function of sums is computed from the other levels' sums, without reading the rows again.
    """
    return _from_sums(term) if _is_of_sums(term) else of_reference(term)


def _is_of_sums(term: Term) -> bool:
    """Whether the term depends on the rows only through additive sums."""

    def is_allowed(part: Term) -> bool:
        if part.op in ("per_class", "per_group"):
            is_per_row = part.value.binarization not in (Binarization.UNITS, Binarization.BALANCED)
            return is_per_row and _is_of_sums(part.args[0])
        if part.op in AGGREGATES:
            return _is_additive(part)
        return part.op not in CROSSINGS and part.rows in (None, Rows.CLASSES)

    return all(map(is_allowed, walk([term], AGGREGATES | CROSSINGS)))


def _is_additive(term: Term) -> bool:
    """Whether the term on a union of disjoint rows is the sum of the term on each part."""
    is_over_classes = term.op == "sum" and term.args[0].rows is Rows.CLASSES
    if is_over_classes or term.op in ("add", "per_class", "per_group"):
        return all(map(_is_additive, term.args))
    if term.op != "sum" or term.rows is not None or term.args[0].rows is not Rows.CASES:
        return False
    parts = walk(term.args)
    return not any(part.op in AGGREGATES | CROSSINGS or part.rows is Rows.SWEEP for part in parts)


def _from_sums(term: Term) -> Term:
    @functools.cache
    def lifted(part: Term, within: Term | None) -> Term:
        """`within` is the `per_class` or `per_group` term that encloses the part."""
        if part.op in ("per_class", "per_group"):
            return lifted(part.args[0], part)
        if part.op == "constant":
            return part
        if part.args and part.op not in (*AGGREGATES, "at_score_precision"):
            return apply(part.op, *(lifted(arg, within) for arg in part.args), value=part.value)
        scoped = part if within is None else Term(within.op, (part,), within.rows, within.value)
        # Anything but a sum, such as the group's threshold, is the same for every level.
        return of_others(of_level(scoped)) if part.op == "sum" else of_level(scoped)

    return lifted(term, None)


def of_others(total: Term) -> Term:
    """The sum over the other levels. Subtracting a dominant level would lose precision."""
    is_dominant = total.abs() > 0.75 * total.abs().sum()
    return where(is_dominant, total.filter(~is_dominant).sum(), total.sum() - total)
