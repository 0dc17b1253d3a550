"""Logistic regression of the label on the score's log-odds, as terms."""

import math

from frame_eval.formula.binary import Binary, Sweep
from frame_eval.formula.scoring import LARGEST_EXPONENT, Scoring
from frame_eval.formula.term import Operand, Term, apply, as_term, greatest, least

LEAST_PROBABILITY = 2.0**-52
# Log-odds that differ by less than this may differ by rounding alone, and would give a huge slope.
LEAST_GAP = 1e-6
# Logits beyond this are masks, such as the least Float32, and would prevent convergence.
_LARGEST_LOGIT = 1e12


def log_odds(score: Term, scoring: Scoring, limit: Operand = LARGEST_EXPONENT) -> Term:
    """Always finite: a logit is clipped at ±`limit`, and a probability as it is for log loss."""
    p = score.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    return scoring.if_logits(score.clip(-limit, limit), (p / (1 - p)).log())


def regressor(score: Term, s: Sweep) -> Term:
    """The log-odds that a fit uses. An infinite logit counts as the largest finite one."""
    size = s.threshold.abs()
    largest = size.filter(size < math.inf).max().fill_null(0)
    return log_odds(score, s.scoring, largest.clip(LARGEST_EXPONENT, _LARGEST_LOGIT))


def classes_meet(s: Sweep) -> Term:
    """Whether both classes occur and overlap, so that no threshold separates them."""
    low_pos, high_pos, low_neg, high_neg = _score_ranges(s)
    return (low_pos <= high_neg) & (low_neg <= high_pos)


def coefficients(p: Binary, method: str) -> tuple[Term, Term]:
    """The maximum-likelihood intercept and slope, or null where they do not exist.

    "platt" fits both, "intercept" holds the slope at 1, and "temperature" the intercept at 0.
    """
    s = p.sweep()
    low_pos, high_pos, low_neg, high_neg = (regressor(end, s) for end in _score_ranges(s))
    centre, exists = as_term(0), classes_meet(s)
    if method == "platt":
        exists &= least(high_neg - low_pos, high_pos - low_neg) > LEAST_GAP
        # Centring where the classes overlap keeps a steep fit numerically accurate.
        centre = (greatest(low_pos, low_neg) + least(high_pos, high_neg)) / 2
    elif method == "temperature":  # some rows must lie on their class's side of 0, and some not
        exists &= least(greatest(high_pos, -low_neg), greatest(high_neg, -low_pos)) > LEAST_GAP
    x = regressor(s.threshold, s) - centre.filter(exists)
    fit = apply("logistic_fit", x, s.pos, s.neg, value=method)
    at_centre, slope = (apply("coefficient", fit, value=k).max() for k in (0, 1))
    if method == "temperature":  # a negative temperature would flip every prediction
        return at_centre.filter(slope >= 0), slope.filter(slope >= 0)
    return at_centre - slope * centre, slope


def _score_ranges(s: Sweep) -> list[Term]:
    """The minimum and maximum score of the positives, and then of the negatives."""
    scores = s.threshold.filter(s.pos > 0), s.threshold.filter(s.neg > 0)
    return [end for class_scores in scores for end in (class_scores.min(), class_scores.max())]
