"""`.eval`: every family of methods, in one namespace."""

from frame_eval.hosts.methods.base import Frame
from frame_eval.hosts.methods.calibration import Calibration
from frame_eval.hosts.methods.curves import Curves
from frame_eval.hosts.methods.decisions import Decisions
from frame_eval.hosts.methods.groups import AcrossGroups
from frame_eval.hosts.methods.shortcuts import Shortcuts
from frame_eval.hosts.presentation import Presentation


class Evaluator(
    Shortcuts[Frame],
    Curves[Frame],
    Calibration[Frame],
    Decisions[Frame],
    AcrossGroups[Frame],
    Presentation,
):
    """Judge the predictions in a frame. Every method returns a frame of the same kind.

    `label` is the true label's column. `score` is a column where higher means more positive, a
    list of them for several models, or a mapping from class to column.
    """
