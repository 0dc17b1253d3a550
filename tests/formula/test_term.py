"""A term prints as the formula that makes it."""

import pytest

from frame_eval.formula.columns import FN, FP, TP
from frame_eval.formula.term import sum_ahead, where

NAMES = {"tp": TP, "fp": FP, "fn": FN, "where": where, "sum_ahead": sum_ahead}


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
        "where(tp < fp, sum_ahead(tp), 0)",
    ],
)
def test_repr_is_the_formula(text):
    assert repr(eval(text, dict(NAMES))) == text
