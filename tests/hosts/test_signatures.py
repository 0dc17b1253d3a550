"""`help` and an editor show each option, and say what it does."""

import inspect
import pydoc
import re

import polars as pl
import pytest

import frame_eval as fe

EVAL = pl.DataFrame({"y": [0, 1], "p": [0.1, 0.9]}).eval
# These must take `ci`. Any other that takes it must describe it too.
WITH_CI = {"metrics", "roc_auc", "f1", "calibration", "compare", "report"}


def assert_documented(owner):
    names = [name for name in dir(owner) if not name.startswith("_") and name != "plot"]
    assert len(names) >= 9
    for name in names:
        method = getattr(owner, name)
        parameters = inspect.signature(method).parameters
        page = pydoc.render_doc(method, renderer=pydoc.plaintext)
        assert all(p.kind is not p.VAR_KEYWORD for p in parameters.values()), name
        wanted = {"calibrate": ["classes"], "worst_errors": ["by"]}.get(name, ["by", "weight"])
        if name in WITH_CI or "ci" in parameters:
            wanted.append("ci")
        for option in wanted:
            assert option in parameters, (name, option)
            assert re.search(rf"^ *{option}: \w+ .*\.$|`{option}`", page, re.MULTILINE), (
                name,
                option,
            )


def test_every_method_describes_its_options():
    assert_documented(EVAL)


def test_every_plot_describes_its_options():
    pytest.importorskip("altair", reason="needs the plot extra")
    assert_documented(EVAL.plot)


def test_a_metric_shows_its_own_parameters():
    assert list(inspect.signature(fe.metrics.fbeta).parameters) == ["beta"]
    assert list(inspect.signature(fe.metrics.cost).parameters)[:2] == ["fp", "fn"]
    assert fe.metrics.fbeta.description in inspect.getdoc(fe.metrics.fbeta)
