"""What validators report of probabilities: are they too high, too low or too extreme?"""

import math

from frame_eval.formula.binary import Binary
from frame_eval.formula.columns import SCORE
from frame_eval.formula.logistic import coefficients, regressor
from frame_eval.formula.scoring import sigmoid
from frame_eval.formula.term import ONE, Term, apply, stop_gradient, where
from frame_eval.metrics.registry import metric


@metric("probability", upper=math.inf, higher_is_better=None)
def oe_ratio(p: Binary) -> Term:
    """Observed over expected positives. Above 1, the scores are too low.

    Formula: Σ y / Σ p
    Undefined: Every score is 0.
    Use: Overall bias, on a scale that suits rare events.
    """
    return p.total(p.label) / p.total(p.score)


def _errors(p: Binary, method: str) -> tuple[Term, Term]:
    """Each case's residual and variance under a fit.

    The metrics add one more of Newton's steps, made of these. It is zero, but it is a function of
    sums, so it can be differentiated. That gives the sandwich variance.
    """
    intercept, slope = coefficients(p, method)
    fitted = intercept + slope * regressor(SCORE, p.sweep())
    yes, no = sigmoid(fitted), sigmoid(-fitted)
    return where(p.label, no, -yes), yes * no


@metric("probability", lower=-math.inf, upper=math.inf, higher_is_better=None)
def calibration_slope(p: Binary) -> Term:
    """The slope of the label's log-odds in the score's. Below 1, the scores are too extreme.

    Formula: b in the logistic regression logit P(y) = a + b logit(p), with no penalty
    Undefined: One class or one score only, or the classes separate.
    Use: Finding overfitting, in a model that is validated on new rows.
    """
    (residual, variance), x = _errors(p, "platt"), regressor(SCORE, p.sweep())
    x = x - p.total(variance * x) / p.total(variance)
    return coefficients(p, "platt")[1] + p.total(residual * x) / stop_gradient(
        p.total(variance * x * x)
    )


@metric("probability", lower=-math.inf, upper=math.inf, higher_is_better=None)
def calibration_intercept(p: Binary) -> Term:
    """The shift in log-odds that removes the overall bias. Above 0, the scores are too low.

    Formula: a in the logistic regression logit P(y) = a + logit(p)
    Undefined: One class only, or the classes separate.
    Use: Calibration in the large, beside the slope.
    """
    residual, variance = _errors(p, "intercept")
    return coefficients(p, "intercept")[0] + p.total(residual) / stop_gradient(p.total(variance))


@metric("probability", higher_is_better=None, biased=True, needs_whole_rows=True, is_a_test=True)
def binomial_p(p: Binary) -> Term:
    """The chance of at least this many positives, were the mean score their true rate.

    Formula: P(X ≥ positives), where X is binomial in n and mean(p)
    Use: The backtest of a rating grade: a small value says that its risk is understated.
    """
    return apply("binomial_tail", p.total(p.label), p.total(ONE), p.mean(p.score).clip(0, 1))
