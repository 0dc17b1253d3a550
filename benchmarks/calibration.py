"""Fitting a calibration in each group, against a loop with scikit-learn; and what gains costs."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logit

import frame_eval as fe
from benchmarks.data import Shape
from benchmarks.harness import (
    CAP_SECONDS,
    at_least,
    at_most,
    print_row,
    print_table_head,
    seconds,
    timed,
    verdict,
)

SHAPE = Shape(rows=2_000_000, groups=1000)
# Each method's target, as a multiple of the loop's speed; and how closely the values must agree.
FITS = {"platt": (6, 1e-2), "isotonic": (5, 1e-9)}


def _values(method: str, fits: list[Any]) -> Any:
    """Rounding decides whether a flat stretch keeps a knot, so knots are compared as a curve."""
    if method == "isotonic":
        return [np.interp(np.linspace(0, 1, 201), *knots.T) for knots in fits]
    return fits


def fit(shape: Shape, method: str) -> Callable[[], Any]:
    frame = fe.evaluate(shape.make())

    def run() -> Any:
        table = frame.fit_calibration("y", "p", method=method, by=shape.by)
        return lambda: _values(method, [t[:, -2:].to_numpy() for t in table.partition_by("g")])

    return run


def loop(shape: Shape, method: str) -> Callable[[], Any]:
    """scikit-learn as it comes, but for the penalty. Its solver stops after two or three digits."""
    from sklearn.isotonic import IsotonicRegression
    from sklearn.linear_model import LogisticRegression

    frame = shape.make()
    penalty = {"alpha": 0} if "alpha" in LogisticRegression().get_params() else {"C": 1e30}

    def one(y: Any, p: Any) -> Any:
        if method == "isotonic":
            model = IsotonicRegression(out_of_bounds="clip").fit(p, y)
            return np.c_[model.X_thresholds_, model.y_thresholds_]
        model = LogisticRegression(**penalty).fit(logit(p)[:, None], y)
        return np.c_[model.intercept_, model.coef_]

    def run() -> Any:
        parts = sorted(frame.partition_by("g", as_dict=True).items())
        fits = [one(rows["y"].to_numpy(), rows["p"].to_numpy()) for _, rows in parts]
        return lambda: _values(method, fits)

    return run


def ask(shape: Shape, method: str) -> Callable[[], Any]:
    call = getattr(fe.evaluate(shape.make()), method)
    return lambda: call("y", "p", by=shape.by).height


def apply(shape: Shape, method: str) -> Callable[[], Any]:
    frame = fe.evaluate(shape.make())
    table = frame.fit_calibration("y", "p", method=method, by=shape.by)
    return lambda: frame.calibrate("p", table).height


def run(only: str) -> None:
    print_table_head("job", "seconds", "against", "its seconds", "ratio", "target", "values")
    for method, (target, tolerance) in FITS.items():
        if only in (name := f"`fit_calibration`, {method}"):
            ours, theirs = timed(fit, SHAPE, method), timed(loop, SHAPE, method)
            ratio = min(theirs.seconds, CAP_SECONDS) / ours.seconds
            print_row(
                name, seconds(ours.seconds), "a loop with scikit-learn", seconds(theirs.seconds),
                f"{ratio:.1f}x faster", at_least(target, ratio),
                verdict(ours, {"scikit-learn": theirs}, tolerance),
            )  # fmt: skip
    if only in "`gains`":
        ours, auc = timed(ask, SHAPE, "gains"), timed(ask, SHAPE, "roc_auc")
        ratio = ours.seconds / auc.seconds
        print_row(
            "`gains`", seconds(ours.seconds), "`roc_auc`", seconds(auc.seconds),
            f"{ratio:.1f}x the time", at_most(2, ratio), "",
        )  # fmt: skip
    if only in "memory":
        _memory()


def _memory() -> None:
    shapes = [Shape(rows=rows, groups=1000) for rows in (2_000_000, 8_000_000)]
    print_table_head("bytes a row", *(f"{shape.rows:,} rows" for shape in shapes))
    jobs = {"`gains`": (ask, "gains")}
    for method in FITS:
        jobs[f"`fit_calibration`, {method}"] = fit, method
        jobs[f"`calibrate`, {method}"] = apply, method
    for name, (job, method) in jobs.items():
        print_row(name, *(f"{timed(job, shape, method).peak / shape.rows:.0f}" for shape in shapes))
