"""scikit-learn's fits, as its old and new versions both take them."""

from scipy.special import logit
from sklearn.linear_model import LogisticRegression


def logistic_regression(frame, score, weight=None, *, fit_intercept=True):
    """The unpenalised regression of `y` on a score's log-odds."""
    penalty = {"alpha": 0} if "alpha" in LogisticRegression().get_params() else {"C": 1e30}
    model = LogisticRegression(
        **penalty, solver="newton-cholesky", tol=1e-12, fit_intercept=fit_intercept
    )
    weights = None if weight is None else frame[weight].to_numpy()
    return model.fit(logit(frame.select(score).to_numpy()), frame["y"].to_numpy(), weights)
