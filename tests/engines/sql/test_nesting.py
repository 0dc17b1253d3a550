"""Terms that reach from one table into another give in SQL what they give locally."""

import math

import pytest
from databases import check
from samples import CLASSES, binary, several

import frame_eval as fe
from frame_eval.formula.classes import Binarization, broadcast, per_class, per_group, per_unit
from frame_eval.formula.columns import LABEL, SCORE
from frame_eval.formula.term import ONE, at_own_score, cum_sum
from frame_eval.metrics.registry import Metric


def centred(term, times):
    """Each time nests one more aggregate."""
    for _ in range(times):
        term = (term - term.mean()).abs()
    return term


def ahead(s):
    return cum_sum(s.pos * s.tp / (s.tp + s.fp) / s.pos.sum(), reverse=True)


OF_A_PROBLEM = {
    "cases": lambda b: centred(SCORE, 3).sum() + SCORE.mean(),
    "sweep": lambda b: centred(b.sweep().tp, 3).max() + b.sweep().tp.mean(),
    "windows": lambda b: cum_sum(centred(ahead(b.sweep()), 1)).sum(),
    "own score": lambda b: centred(at_own_score(ahead(b.sweep())) * LABEL, 2).sum(),
    "cases in the sweep": lambda b: (b.sweep().threshold - centred(SCORE, 1).mean()).max(),
}


def over_units(classes):
    share = broadcast(per_class(SCORE.sum()) / per_class(SCORE.sum()).sum())
    own = per_unit(
        at_own_score(ahead(classes.binary.sweep())) * share, Binarization.ONE_VS_REST, by_class=True
    )
    rows = per_unit(ONE, Binarization.EXAMPLES, by_class=False)
    return per_group((own * own / rows).sum() / rows.sum(), Binarization.UNITS)


@pytest.mark.parametrize("name", OF_A_PROBLEM)
@pytest.mark.parametrize("weight", [None, "w"])
def test_within_a_problem(duckdb, name, weight):
    metric = Metric("m", "probability", OF_A_PROBLEM[name], -math.inf, math.inf)
    data = binary().filter(binary()["w"] > 0)
    found = check(duckdb, data, "metrics", "y", "tied", metrics=metric, by="g", weight=weight)
    assert found["m"].n_unique() == 4


def test_across_classes_and_units(duckdb):
    metric = Metric("m", "multiclass", over_units, -math.inf, math.inf)
    data = several().unique(["animal", "g", *CLASSES.values()])  # SQL merges rows that are alike
    found = check(duckdb, data, "metrics", "animal", CLASSES, metrics=metric, by=fe.rollup("g"))
    assert found["m"].n_unique() == 4
