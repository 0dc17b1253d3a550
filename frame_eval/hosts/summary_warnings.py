"""The warnings for a summary that is read in a way that gives plausible wrong numbers."""

from frame_eval.engines.local.spellings import warn
from frame_eval.hosts.host import Host
from frame_eval.request.request import Request

_COLUMNS = ("n_neg", "n_pos", "n", "score")
# A summary counts each example once for each value of these.
_REPEATING = ("model", "class_label", "grouping_id")


def warn_of_misread_summary(host: Host, request: Request) -> None:
    if not all(name in host.names for name in _COLUMNS):
        return
    if not request.has_counts:
        warn(
            "This table looks like a summary, but each row is read as one example. Pass"
            ' fe.outcomes("n_pos", "n_neg") as the label or, without labels, weight=fe.counts("n").'
        )
    apart = *request.keys.columns, *request.across.columns, request.layout.class_col, request.per
    for name in _REPEATING:
        is_apart = any(column is not None and column.name == name for column in apart)
        if name in host.names and not is_apart and host.may_vary(name):
            warn(
                f"This summary counts each example once for each {name!r}, and the call pools them."
                f" Put {name!r} in by, or keep one value of it and drop the column."
            )
