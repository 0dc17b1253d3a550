"""`fe.score`, `fe.scorer` and Arrow input, against scikit-learn."""

import math
import pickle
import pydoc
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from frames import ROOT, predictions
from sklearn import config_context
from sklearn import metrics as sk
from sklearn.datasets import make_classification, make_multilabel_classification
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import frame_eval as fe

Y, P, W = (predictions(60)[name].to_numpy() for name in "ypw")
CONTAINERS = {
    "array": np.asarray,
    "list": np.ndarray.tolist,
    "tuple": tuple,
    "column": lambda values: values[:, None],
    "objects": lambda values: values.astype(object),
    "big-endian": lambda values: values.astype(values.dtype.newbyteorder(">")),
    "masked": np.ma.masked_invalid,
    "polars": lambda values: pl.Series("^x$", values),
    "pandas": lambda values: pd.Series(values, index=np.argsort(values)),
    "nullable": pd.array,
}


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
def test_any_container_is_read_by_position(container):
    found = fe.score("roc_auc", container(Y), container(P), weight=container(W))
    assert type(found) is float
    assert found == pytest.approx(sk.roc_auc_score(Y, P, sample_weight=W))


def test_wrappers_and_predictions_take_arrays():
    logits, words = np.log(P / (1 - P)), np.array(["no", "yes"])
    assert fe.score("log_loss", Y, fe.logits(logits)) == pytest.approx(sk.log_loss(Y, P))
    assert fe.score("tp", Y, P, weight=fe.counts(W)) == W[(Y == 1) & (P >= 0.5)].sum()
    guess = words[(P > 0.3).astype(int)]
    found = fe.score(fe.metrics.fbeta(2), words[Y], prediction=guess, pos_label="yes")
    assert found == pytest.approx(sk.fbeta_score(Y, P > 0.3, beta=2))


@pytest.mark.parametrize("classes", [None, np.array(["c", "a", "b"])])
def test_a_matrix_has_a_column_per_class(classes):
    rng = np.random.default_rng(0)
    y, p = rng.integers(3, size=50), rng.dirichlet([1, 1, 1], 50)
    found = fe.score(
        "roc_auc", y if classes is None else classes[y], pd.DataFrame(p), classes=classes
    )
    assert found == pytest.approx(sk.roc_auc_score(y, p, multi_class="ovr"))


def test_undefined_is_nan():
    assert math.isnan(fe.score("roc_auc", [1, 1], [0.2, 0.4]))
    assert math.isnan(fe.score("brier", [], []))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: fe.score("auc", [0, 1], [0.5]), "y_true has 2, y_score has 1"),
        (lambda: fe.score("auc", [0, None], [0.5, 0.6]), "'y_true' is missing"),
        (lambda: fe.score("auc", Y, np.ma.masked_greater(P, 0.5)), "'y_score' is missing"),
        (lambda: fe.score("auc", [0, 1, 2], np.eye(3), classes=[0, 1]), "length 3"),
        (lambda: fe.score("auc", np.eye(3)[:, :2], np.eye(3)), "y_true has 2 columns"),
        (lambda: fe.score("auc", Y, P, by=Y), "asks for a table"),
        (lambda: fe.score("auc", Y, P, sample_weight=W), "Did you mean 'weight'"),
        (lambda: fe.scorer("auc", weight=W), "sample_weight"),
        (lambda: fe.scorer("prevalence"), "no better or worse"),
        (lambda: fe.scorer("rocauc"), "Did you mean 'roc_auc'"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(fe.EvalError, match=words):
        call()


def dataset(classes):
    if classes is None:
        return make_multilabel_classification(90, 6, n_classes=3, random_state=0)
    X, y = make_classification(90, 6, n_informative=4, n_classes=classes, random_state=0)
    return X, np.array(["pear", "apple", "fig"])[y]


APPLE = sk.make_scorer(
    sk.average_precision_score, response_method="decision_function", pos_label="apple"
)


@pytest.mark.parametrize(
    ("estimator", "classes", "ours", "theirs"),
    [
        (LogisticRegression(), 2, fe.scorer("roc_auc"), "roc_auc"),
        (LogisticRegression(), 2, fe.scorer("log_loss"), "neg_log_loss"),
        (LogisticRegression(), 2, fe.scorer("f1", average="macro"), "f1_macro"),
        (LogisticRegression(), 2, fe.scorer("ap", pos_label="apple"), APPLE),
        (LogisticRegression(), 3, fe.scorer("roc_auc"), "roc_auc_ovr"),
        (RidgeClassifier(), 2, fe.scorer("accuracy"), "accuracy"),
        (RidgeClassifier(), 2, fe.scorer("ap", pos_label="apple"), APPLE),
        (RidgeClassifier(), 3, fe.scorer("accuracy"), "accuracy"),
        (OneVsRestClassifier(LogisticRegression()), None, fe.scorer("ap"), "average_precision"),
        (MultiOutputClassifier(LogisticRegression()), None, fe.scorer("f1"), "f1_macro"),
    ],
)
def test_a_scorer_agrees_with_scikit_learn(estimator, classes, ours, theirs):
    found, expected = (
        cross_val_score(estimator, *dataset(classes), scoring=scoring, cv=2, error_score="raise")
        for scoring in (pickle.loads(pickle.dumps(ours)), theirs)
    )
    assert found == pytest.approx(expected)


def test_a_scorer_takes_sample_weights():
    X, y = dataset(2)
    model, weights = LogisticRegression().fit(X, y), np.arange(90)
    expected = sk.get_scorer("roc_auc")(model, X, y, sample_weight=weights)
    assert fe.scorer("roc_auc")(model, X, y, sample_weight=weights) == pytest.approx(expected)


@pytest.mark.parametrize("routing", [False, True])
def test_a_search_hands_its_weights_to_the_scorer(routing):
    with config_context(enable_metadata_routing=routing):
        model, theirs = LogisticRegression(), sk.get_scorer("roc_auc")
        if routing:
            model.set_fit_request(sample_weight=True)
            theirs.set_score_request(sample_weight=True)
        scoring = {"ours": fe.scorer("roc_auc"), "theirs": theirs}
        search = GridSearchCV(model, {}, scoring=scoring, refit=False, cv=2)
        results = search.fit(*dataset(2), sample_weight=np.arange(90) / 45).cv_results_
    assert results["mean_test_ours"] == pytest.approx(results["mean_test_theirs"])


def test_margins_of_pairs_are_not_read_as_classes():
    def accuracy(classes):
        model = make_pipeline(SVC(decision_function_shape="ovo")).fit(*dataset(classes))
        return fe.scorer("accuracy")(model, *dataset(classes)), model.score(*dataset(classes))

    found, expected = accuracy(2)
    assert found == pytest.approx(expected)
    with pytest.raises(fe.EvalError, match="pairs of classes"):
        accuracy(3)


def test_a_grid_search_runs_in_worker_processes():
    from joblib.externals.loky import get_reusable_executor

    fe.score("brier", Y, P)  # the parent has used Polars' threads
    scoring = {"ours": fe.scorer("brier"), "theirs": "neg_log_loss", "same": fe.scorer("log_loss")}
    search = GridSearchCV(
        LogisticRegression(),
        {"fit_intercept": [False, True]},
        scoring=scoring,
        refit="ours",
        cv=2,
        n_jobs=2,
    )
    results = search.fit(*dataset(2)).cv_results_
    get_reusable_executor().shutdown()
    assert results["mean_test_same"] == pytest.approx(results["mean_test_theirs"])
    assert -0.25 < search.best_score_ < 0


def test_scikit_learn_is_not_imported():
    code = "import sys, frame_eval as fe; fe.scorer('auc'); assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)


def test_importing_the_package_loads_no_engine():
    code = "import sys, frame_eval; sys.exit('frame_eval.engines' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_an_arrow_stream_is_read_once_and_gives_polars():
    frame, reads = predictions(), []

    class Stream:
        def __arrow_c_stream__(self, requested_schema=None):
            reads.append(1)
            return frame.__arrow_c_stream__(requested_schema)

    evaluator = fe.evaluate(Stream())
    for method in ("roc_auc", "brier"):
        assert getattr(evaluator, method)("y", "p", by="g").equals(
            getattr(frame.eval, method)("y", "p", by="g")
        )
    assert len(reads) == 1


def test_help_shows_how_to_call_a_metric_with_parameters():
    assert "fe.metrics.fbeta(beta: float)" in pydoc.render_doc(fe.metrics.fbeta)


def test_names_that_load_on_first_use_are_listed_before_it():
    code = "import frame_eval as fe; print(sorted(set(fe.__all__) - set(dir(fe))))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
