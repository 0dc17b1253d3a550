"""Reverse-mode differentiation of terms, for delta-method variances."""

from frame_eval.formula.columns import GROUP_THRESHOLD
from frame_eval.formula.operations import AGGREGATES, CROSSINGS
from frame_eval.formula.term import UNITY, Rows, Term, as_term, is_not_null, walk, where, zero_like


def gradient(value: Term) -> dict[Term, Term]:
    """The partial derivative of a value in each sum, column or per-class value that it uses."""
    parts = _parts(value)
    varies: set[Term] = set()
    for term in parts:
        if _is_input(term) or (term.operation.derivative and not varies.isdisjoint(term.args)):
            varies.add(term)
    adjoints = {value: UNITY} if value in varies else {}
    has_branches = any(term.op in ("where", "fill_null") for term in varies)
    for term in reversed(parts):
        if term not in adjoints or _is_input(term):
            continue
        assert term.operation.derivative is not None
        partials = term.operation.derivative(term, *term.args)
        for arg, partial in zip(term.args, partials, strict=True):
            if partial is None or arg not in varies:
                continue
            contribution = adjoints[term] * as_term(partial)
            if arg.rows is not None:  # a class whose value is null drops out of an average
                contribution = contribution.fill_null(0)
            elif has_branches:  # a branch that is not taken may have a null derivative
                contribution = where(adjoints[term] == 0, 0, contribution)
            if arg.rows is None and term.rows is Rows.CLASSES:  # one value serves all the classes
                contribution = (contribution + zero_like(is_not_null(term))).sum()
            adjoints[arg] = adjoints[arg] + contribution if arg in adjoints else contribution
    return {term: partial for term, partial in adjoints.items() if _is_input(term)}


def _is_input(term: Term) -> bool:
    if term.op == "column":
        return term is not GROUP_THRESHOLD
    return term.op in CROSSINGS or (term.op == "sum" and term.args[0].rows is not Rows.CLASSES)


def _parts(value: Term) -> list[Term]:
    has_classes = any(term.op in CROSSINGS for term in walk([value], CROSSINGS))
    return walk([value], CROSSINGS if has_classes else AGGREGATES)
