"""A group's problems, divided among the values of `per`."""

from dataclasses import replace

import numpy as np

from frame_eval.engines.local.cases.codes import compact, pair_codes
from frame_eval.engines.local.cases.problems import Problems
from frame_eval.formula.as_numpy import Array
from frame_eval.formula.columns import CLASS, UNIT


def by_unit(problems: Problems) -> tuple[Problems, Array, Array]:
    """The problems with each unit of a group as a group of its own.

    With them come the group that each of those came from, and the slot that each slot came from.
    """
    examples = problems.examples
    unit = examples.columns[UNIT]
    width = int(unit.max(initial=-1)) + 1
    if problems.groups > 1:
        unit = pair_codes(problems.group, unit, width)
    unit, used = compact(unit, problems.groups * width)
    owner = used // max(width, 1)
    # A class that has no row in a unit of a long frame does not count there, and needs no slot.
    every_class = not problems.slot and CLASS not in examples.columns
    divided = Problems.of(
        replace(examples, rows=None), unit, len(used), problems.classes, every_class
    )
    places = problems.group_of_slot * problems.classes + problems.class_of_slot
    slots = owner[divided.group_of_slot] * problems.classes + divided.class_of_slot
    if problems.slot:
        slots = np.searchsorted(places, slots)
    if problems.thresholds is not None:
        divided = replace(divided, thresholds=problems.thresholds[slots])
    if problems.baseline is not None:
        divided = replace(divided, baseline=by_unit(problems.baseline)[0])
    return divided, owner, slots
