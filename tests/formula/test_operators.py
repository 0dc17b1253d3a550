"""Each operator of the formula language, on every engine, against the null rules in plain Python.

One query holds all the operators, and each pair of operands is a group.
"""

import math
import operator
from itertools import product

import polars as pl
import pytest

import frame_eval as fe

VALUES = [None, -2.0, -0.5, 0.0, 1.0, 2.5]
PAIRS = list(product(VALUES, repeat=2))
OFFSET = 4


def strict(function):
    """A null operand gives null, and so does what is undefined."""

    def rule(*operands):
        if None in operands:
            return None
        try:
            value = function(*operands)
        except (ValueError, ZeroDivisionError):
            return None
        return None if math.isnan(value) else value

    return rule


def comparison(function):
    """A comparison with a null is false."""
    return lambda a, b: None not in (a, b) and function(a, b)


def power(a, b):
    return math.inf if a == 0 and b < 0 else math.pow(a, b)


def clip(value, low, high):
    return min(max(value, low), high)


def is_positive(a):
    return a is not None and a > 0


# Name: the formula of two terms, and its rule for two numbers or None.
OPERATORS = {
    **{op.__name__: (op, strict(op)) for op in (operator.add, operator.sub, operator.mul)},
    **{
        name: (getattr(operator, name), comparison(getattr(operator, name)))
        for name in ("lt", "le", "gt", "ge", "eq", "ne")
    },
    "div": (operator.truediv, strict(operator.truediv)),
    "pow": (operator.pow, strict(power)),
    "square": (lambda a, b: a * a, lambda a, b: strict(power)(a, 2)),
    "to the 0": (lambda a, b: a**0, lambda a, b: strict(power)(a, 0)),
    "1 to the": (lambda a, b: 1**a, lambda a, b: strict(power)(1, a)),
    "number less": (lambda a, b: 3 - a, lambda a, b: strict(operator.sub)(3, a)),
    "number over": (lambda a, b: 3 / a, lambda a, b: strict(operator.truediv)(3, a)),
    "over 0": (lambda a, b: a / 0, lambda a, b: None),
    "times 0": (lambda a, b: a * 0, lambda a, b: strict(operator.mul)(a, 0)),
    "infinities": (
        lambda a, b: a * math.inf - b * math.inf,
        strict(lambda a, b: a * math.inf - b * math.inf),
    ),
    "neg": (lambda a, b: -a, lambda a, b: strict(operator.neg)(a)),
    "abs": (lambda a, b: a.abs(), lambda a, b: strict(abs)(a)),
    "sqrt": (lambda a, b: a.sqrt(), lambda a, b: strict(math.sqrt)(a)),
    "log": (lambda a, b: a.log(), lambda a, b: strict(math.log)(a)),
    "exp": (lambda a, b: a.exp(), lambda a, b: strict(math.exp)(a)),
    "floor": (lambda a, b: a.floor(), lambda a, b: strict(math.floor)(a)),
    "clip": (lambda a, b: a.clip(-1, 2), lambda a, b: strict(clip)(a, -1, 2)),
    "clip below": (lambda a, b: a.clip(b), strict(max)),
    "clip above": (lambda a, b: a.clip(upper_bound=b), strict(min)),
    "clip, bounds crossed": (lambda a, b: a.clip(0, b), lambda a, b: strict(clip)(a, 0, b)),
    "fill_null": (lambda a, b: a.fill_null(b), lambda a, b: b if a is None else a),
    "fill undefined": (
        lambda a, b: a.sqrt().fill_null(7),
        lambda a, b: 7 if a is None or a < 0 else math.sqrt(a),
    ),
    "filter": (lambda a, b: a.filter(b > 0), lambda a, b: a if is_positive(b) else None),
    "and": (lambda a, b: (a > 0) & (b > 0), lambda a, b: is_positive(a) and is_positive(b)),
    "or": (lambda a, b: (a > 0) | (b > 0), lambda a, b: is_positive(a) or is_positive(b)),
    "not": (lambda a, b: ~(a > 0), lambda a, b: not is_positive(a)),
    "not and": (
        lambda a, b: ~((a > 0) & (b > 0)),
        lambda a, b: not (is_positive(a) and is_positive(b)),
    ),
    "flags as numbers": (
        lambda a, b: (a > 0) + (a > 0) - (b > 0),
        lambda a, b: 2 * is_positive(a) - is_positive(b),
    ),
    "flags compared": (
        lambda a, b: (a > 0) == (b > 0),
        lambda a, b: is_positive(a) == is_positive(b),
    ),
}

# Name: the aggregate of a term, and its rule for the values that are not null.
AGGREGATES = {
    "sum": (lambda t: t.sum(), sum),
    "max": (lambda t: t.max(), lambda values: max(values, default=None)),
    "min": (lambda t: t.min(), lambda values: min(values, default=None)),
    "mean": (lambda t: t.mean(), lambda values: sum(values) / len(values) if values else None),
    "count": (lambda t: (t > 0).sum(), lambda values: sum(value > 0 for value in values)),
    "any": (lambda t: (t > 0).max(), lambda values: any(value > 0 for value in values)),
    "nested": (
        lambda t: (t - t.min()).sum(),
        lambda values: sum(value - min(values) for value in values),
    ),
}


def weight_of(value):
    return 0.0 if value is None else value + OFFSET


def operand(weight):
    """The value that a weight stands for: null, by way of 0 / 0, for no weight."""
    return (weight - OFFSET) * weight / weight


def differences(found, expected):
    """For each operator that is wrong, the first pair that shows it."""
    wrong = {}
    for name, values in expected.items():
        for pair, got, wanted in zip(PAIRS, found[name], values, strict=True):
            if got != (wanted if wanted is None else pytest.approx(float(wanted))):
                wrong.setdefault(name, f"{pair} gives {got}, not {wanted}")
    return wrong


def frame(rows):
    return pl.DataFrame(rows, ["g", "y", "p", "w"], orient="row")


def test_operators(measure):
    rows = [
        (g, y, 0.9, weight_of(v))
        for g, pair in enumerate(PAIRS)
        for y, v in zip((1, 0), pair, strict=True)
    ]
    metrics = {
        name: fe.metrics.from_counts(name, lambda c, f=formula: f(operand(c.tp), operand(c.fp)))
        for name, (formula, _) in OPERATORS.items()
    }
    found = measure(frame(rows), "y", "p", by="g", weight="w", metrics=metrics)
    expected = {name: [rule(*pair) for pair in PAIRS] for name, (_, rule) in OPERATORS.items()}
    assert differences(found, expected) == {}


def test_aggregates_skip_nulls(measure):
    # Each operand is the weight of the positives at one score. The negatives keep the scores there.
    rows = [
        row
        for g, pair in enumerate(PAIRS)
        for p, value in zip((0.8, 0.3), pair, strict=True)
        for row in ((g, 1, p, weight_of(value)), (g, 0, p, 1.0))
    ]
    metrics = {
        name: fe.metrics.from_sweep(name, lambda s, f=formula: f(operand(s.pos)))
        for name, (formula, _) in AGGREGATES.items()
    }
    found = measure(frame(rows), "y", "p", by="g", weight="w", metrics=metrics)
    present = [[value for value in pair if value is not None] for pair in PAIRS]
    expected = {name: list(map(rule, present)) for name, (_, rule) in AGGREGATES.items()}
    assert differences(found, expected) == {}
