"""Metrics that read scores as probabilities: scoring rules and measures of calibration."""

import math
from collections.abc import Callable, Iterable

from frame_eval.formula.binary import Binary
from frame_eval.formula.bins import Binning
from frame_eval.formula.classes import Binarization, Classes, per_class, per_group
from frame_eval.formula.columns import SCORE
from frame_eval.formula.logistic import LEAST_PROBABILITY, coefficients, regressor
from frame_eval.formula.scoring import sigmoid
from frame_eval.formula.term import ONE, Term, apply, stop_gradient, where
from frame_eval.metrics.registry import REGISTRY, metric


def _whole(name: str, binarization: Binarization = Binarization.TOP) -> Callable[..., Term]:
    """Apply a metric's binary formula to the single problem of a binarization."""
    return lambda k, **kwargs: per_group(REGISTRY[name].formula(k.binary, **kwargs), binarization)


@metric(
    "probability",
    upper=math.inf,
    higher_is_better=False,
    whole=_whole("log_loss", Binarization.TRUTH),
)
def log_loss(p: Binary) -> Term:
    """The mean surprise at the true label, in nats.

    Formula: -mean(ln p(true label)), with p clipped to [2⁻⁵², 1 - 2⁻⁵²] unless given as a logit
    Use: Judging probabilities when confident mistakes are the worst kind.
    """
    return -p.mean(log_likelihood(p))


def log_likelihood(p: Binary) -> Term:
    """The logarithm of the probability that each case gives its true label."""
    true_probability = (~p.label - SCORE).abs().clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    wrong_logit, floor = where(p.label, -SCORE, SCORE), math.log(LEAST_PROBABILITY)
    # This is ln(1 + e^x), written so that the exponential neither overflows nor underflows.
    tail = (1 + (-SCORE.abs()).clip(floor, 0).exp()).log()
    of_logit = where(wrong_logit == math.inf, -floor, wrong_logit.clip(0) + tail)
    return p.scoring.if_logits(-of_logit, true_probability.log())


def _whole_brier(k: Classes) -> Term:
    return per_class(brier.on(k.binary)).sum().filter(k.support().sum() > 0)


@metric("probability", upper=2, higher_is_better=False, whole=_whole_brier)
def brier(p: Binary) -> Term:
    """The mean squared error of the probabilities: up to 1, or 2 summed over classes.

    Formula: mean((p - y)²)
    Use: Judging probabilities, with a bounded price for any one mistake.
    """
    error = p.score - p.label
    return p.mean(error * error)


@metric("probability", lower=-math.inf)
def brier_skill(p: Binary) -> Term:
    """The share of Brier score saved over always forecasting the prevalence.

    Formula: 1 - brier / brier_unc
    Undefined: One class only.
    Use: Comparing groups whose prevalences differ.
    """
    return 1 - brier.on(p) / brier_unc.on(p)


@metric("probability", higher_is_better=None)
def mean_score(p: Binary) -> Term:
    """The mean predicted probability.

    Formula: mean(p)
    Use: Beside prevalence, to see overall bias or drift.
    """
    return p.mean(p.score)


@metric("probability", higher_is_better=False, biased=True, whole=_whole("ece"), interval="ece")
def ece(p: Binary, bins: int | Iterable[float] = 10, strategy: str = "uniform") -> Term:
    """Expected calibration error: the bins' mean gap between forecast and outcome.

    Formula: Σ bin share · abs(observed - mean score)
    Use: A summary of the reliability diagram. Noise raises it: see `ece_floor`.
    """
    b = p.bins(Binning.parse(bins, strategy))
    return (b.pos - b.score_sum).abs().sum() / b.weight.sum()


def noise_if_calibrated(p: Binary, binning: Binning) -> Term:
    """The variance of each bin's observed minus expected positives, under calibration."""
    if not p.is_sampled and p.prevalence is None:
        return p.bin_total(binning, lambda _, score: score * (1 - score))
    up, down = p.row_weights()
    of_positives = p.bin_total(binning, lambda _, score: score * (1 - score) * (1 - score))
    of_negatives = p.bin_total(binning, lambda _, score: score * score * (1 - score))
    return up * of_positives + down * of_negatives


@metric("probability", higher_is_better=None, biased=True, whole=_whole("ece_floor"))
def ece_floor(p: Binary, bins: int | Iterable[float] = 10, strategy: str = "uniform") -> Term:
    """The ECE that noise alone would give, if the scores were calibrated.

    Formula: √(2 / π) Σ over the bins of √(Σ p (1 - p)) / n
    Use: Beside `ece`: one near its floor shows no miscalibration. Rows are taken as independent.
    """
    binning = Binning.parse(bins, strategy)
    noise = noise_if_calibrated(p, binning).sqrt().sum()
    return math.sqrt(2 / math.pi) * noise / p.bins(binning).weight.sum()


@metric("probability", higher_is_better=False, biased=True, whole=_whole("mce"))
def mce(p: Binary, bins: int | Iterable[float] = 10, strategy: str = "uniform") -> Term:
    """Maximum calibration error: the bins' largest gap between forecast and outcome.

    Formula: The largest abs(observed - mean score)
    Use: The worst case, when every bin is well filled.
    """
    b = p.bins(Binning.parse(bins, strategy))
    return ((b.pos - b.score_sum).abs() / b.weight).max()


def _recalibrated_brier(p: Binary) -> Term:
    b = p.bins(Binning("isotonic", 0))
    return (b.pos * (1 - b.pos / b.weight)).sum() / b.weight.sum()


@metric("probability", higher_is_better=False, biased=True)
def brier_mcb(p: Binary) -> Term:
    """Miscalibration: the Brier score that isotonic recalibration would remove.

    Formula: brier - brier after isotonic regression
    Use: Calibration error with no bins to choose.
    """
    return brier.on(p) - _recalibrated_brier(p)


@metric("probability", upper=0.25, biased=True)
def brier_dsc(p: Binary) -> Term:
    """Discrimination: the Brier score that the ranking saves, once recalibrated.

    Formula: brier_unc - brier after isotonic regression
    Use: What a model could do if it were calibrated.
    """
    return brier_unc.on(p) - _recalibrated_brier(p)


@metric("probability", upper=0.25, higher_is_better=None)
def brier_unc(p: Binary) -> Term:
    """Uncertainty: the Brier score of always forecasting the prevalence.

    Formula: prevalence · (1 - prevalence)
    Use: How hard the group is, whatever the model.
    """
    return p.mean(p.label) * p.mean(~p.label)


@metric("probability", upper=math.inf, higher_is_better=None)
def oe_ratio(p: Binary) -> Term:
    """Observed over expected positives. Above 1, the scores are too low.

    Formula: Σ y / Σ p
    Undefined: Every score is 0.
    Use: Overall bias, on a scale that suits rare events.
    """
    return p.total(p.label) / p.total(p.score)


def _residuals(p: Binary, method: str) -> tuple[Term, Term]:
    """Each case's residual and variance under a logistic fit.

    The metrics use these to add one more Newton step. The step is zero at the optimum, but it is a
    differentiable function of sums, which gives the sandwich variance.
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
    (residual, variance), x = _residuals(p, "platt"), regressor(SCORE, p.sweep())
    x = x - p.total(variance * x) / p.total(variance)
    newton_step = p.total(residual * x) / stop_gradient(p.total(variance * x * x))
    return coefficients(p, "platt")[1] + newton_step


@metric("probability", lower=-math.inf, upper=math.inf, higher_is_better=None)
def calibration_intercept(p: Binary) -> Term:
    """The shift in log-odds that removes the overall bias. Above 0, the scores are too low.

    Formula: a in the logistic regression logit P(y) = a + logit(p)
    Undefined: One class only, or the classes separate.
    Use: Calibration in the large, beside the slope.
    """
    residual, variance = _residuals(p, "intercept")
    return coefficients(p, "intercept")[0] + p.total(residual) / stop_gradient(p.total(variance))


@metric("probability", higher_is_better=None, biased=True, needs_whole_rows=True, is_a_test=True)
def binomial_p(p: Binary) -> Term:
    """The chance of at least this many positives, were the mean score their true rate.

    Formula: P(X ≥ positives), where X is binomial in n and mean(p)
    Use: The backtest of a rating grade: a small value says that its risk is understated.
    """
    return apply("binomial_tail", p.total(p.label), p.total(ONE), p.mean(p.score).clip(0, 1))
