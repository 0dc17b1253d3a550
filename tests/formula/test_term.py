"""A term prints as the formula that makes it."""

import pytest

from frame_eval.formula.columns import FN, FP, TP
from frame_eval.formula.term import cum_sum, where

NAMES = {"tp": TP, "fp": FP, "fn": FN, "where": where, "cum_sum": cum_sum}


@pytest.mark.parametrize(
    "text",
    [
        "tp / (tp + fp)",
        "tp - fp - fn",
        "tp - (fp - fn)",
        "2 * tp / (fp * fn)",
        "(tp ** 3) ** fp",
        "(-2) ** tp",
        "(tp < 1) & ~(fp == 0) | (fn <= 0.5)",
        "(tp + 1).sqrt().clip(0, 1).sum()",
        "(tp / fp).filter(fn < 3).max()",
        "where(tp < fp, cum_sum(tp, reverse=True), 0)",
    ],
)
def test_repr_is_the_formula(text):
    assert repr(eval(text, dict(NAMES))) == text
