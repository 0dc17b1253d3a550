"""Differentiating a term, which is how a formula gives its own variance."""

from collections.abc import Callable

from frame_eval.formula.columns import GROUP_THRESHOLD
from frame_eval.formula.term import AGGREGATES, CROSSINGS, UNITY, Rows, Term, defined, walk, where

# From an operation's value and operands, its slope in each operand. None is no slope. An
# operation that is not listed, such as a comparison or floor, is flat wherever it has a slope.
_SLOPES: dict[str, Callable[..., list[Term | None]]] = {
    "add": lambda value, a, b: [UNITY, UNITY],
    "sub": lambda value, a, b: [UNITY, -UNITY],
    "mul": lambda value, a, b: [b, a],
    "div": lambda value, a, b: [1 / b, -value / b],
    "pow": lambda value, a, b: [b * a ** (b - 1), value * a.log()],
    "abs": lambda value, a: [where(a < 0, -1, 1)],
    "sqrt": lambda value, a: [0.5 / value],
    "log": lambda value, a: [1 / a],
    "exp": lambda value, a: [value],
    "clip": lambda value, a, low, high: [value == a, a < low, a > high],
    "where": lambda value, condition, a, b: [None, condition, ~condition],
    "fill_null": lambda value, a, fill: [defined(a), ~defined(a)],
    "sum": lambda value, a: [defined(a)],
}


def gradient(value: Term) -> dict[Term, Term]:
    """The slope of a value in each sum, column or value of a class that it is made of."""
    parts = _parts(value)
    varies: set[Term] = set()
    for term in parts:
        if _is_input(term) or (term.op in _SLOPES and not varies.isdisjoint(term.args)):
            varies.add(term)
    slopes = {value: UNITY} if value in varies else {}
    has_branches = any(term.op in ("where", "fill_null") for term in varies)
    for term in reversed(parts):
        if term not in slopes or _is_input(term):
            continue
        for arg, slope in zip(term.args, _SLOPES[term.op](term, *term.args), strict=True):
            if slope is None or arg not in varies:
                continue
            step = slopes[term] * slope
            if arg.rows is not None:  # a class whose value is null drops out of an average
                step = step.fill_null(0)
            elif has_branches:  # a branch that is not taken may have no slope
                step = where(slopes[term] == 0, 0, step)
            if arg.rows is None and term.rows is Rows.CLASSES:
                step = (step + 0 * defined(term)).sum()  # one value serves all the classes
            slopes[arg] = slopes[arg] + step if arg in slopes else step
    return {term: slope for term, slope in slopes.items() if _is_input(term)}


def _is_input(term: Term) -> bool:
    if term.op == "column":
        return term is not GROUP_THRESHOLD
    return term.op in CROSSINGS or (term.op == "sum" and term.args[0].rows is not Rows.CLASSES)


def _parts(value: Term) -> list[Term]:
    has_classes = any(term.op in CROSSINGS for term in walk([value], CROSSINGS))
    return walk([value], CROSSINGS if has_classes else AGGREGATES)
