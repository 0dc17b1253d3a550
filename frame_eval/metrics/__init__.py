"""Metrics as objects: every built-in one by its name, `from_counts` and `from_sweep`.

>>> fe.metrics.fbeta(2)
<metric fbeta_2>
"""

from frame_eval.errors import unknown as _unknown

# Importing a family registers its metrics, in the order of the catalogue.
from frame_eval.metrics import counts, ranking, probability, multiclass  # isort: skip # noqa: F401
from frame_eval.metrics import registry
from frame_eval.metrics.custom import from_counts, from_sweep

__all__ = ["from_counts", "from_sweep"]


def __getattr__(name: str) -> registry.Metric:
    known = registry.by_name()
    if name not in known:
        raise AttributeError(str(_unknown("metric", name, known)))
    return known[name]


def __dir__() -> list[str]:
    return [*__all__, *registry.REGISTRY]
