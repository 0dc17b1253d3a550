import os

import pytest
from frames import KINDS
from hypothesis import HealthCheck, Phase, settings

pytest_plugins = ["engine_fixtures"]

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=30,
    phases=[Phase.generate],  # shrinking a failure can take minutes; its examples are small anyway
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(params=KINDS)
def kind(request):
    """Each kind of frame: "polars", "lazy" and "pandas"."""
    return request.param


def pytest_xdist_setupnodes():
    """The workers inherit these limits. Two threads are the fewest that test the threaded paths."""
    os.environ.setdefault("POLARS_MAX_THREADS", "2")
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keeps the Spark tests on one worker, so that only one JVM starts and warms up."""
    for item in items:
        # Fixtures such as `engine` fetch Spark by their parameter, which shows only in the name.
        if "spark" in item.fixturenames or "spark" in item.name:
            item.add_marker(pytest.mark.xdist_group("spark"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where everything is installed, a skip is a failure. Third-party data may still be absent."""
    report = yield
    if (
        os.environ.get("FRAME_EVAL_NO_SKIPS")
        and report.skipped
        and "../shared" not in str(report.longrepr)
    ):
        report.outcome, report.longrepr = "failed", f"Skipped: {report.longrepr}"
    return report
