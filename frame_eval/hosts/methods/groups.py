"""Groups and periods, set against each other."""

from typing import Any, Literal, Unpack

from frame_eval.hosts.methods.base import Frame, Methods
from frame_eval.metrics.registry import MetricsLike
from frame_eval.queries import measures
from frame_eval.queries.compare_groups import compare_groups
from frame_eval.queries.query import Query
from frame_eval.request.options import TestOptions, takes_options
from frame_eval.request.request import Request
from frame_eval.uncertainty.options import Uncertainty


class Groups(Methods[Frame]):
    @takes_options
    def compare_groups(
        self,
        label: Any,
        score: Any = None,
        *,
        across: Any,
        reference: Any = None,
        metrics: MetricsLike | None = None,
        ci: float = 0.95,
        adjust: Literal["holm", "bh"] | None = "holm",
        **options: Unpack[TestOptions],
    ) -> Frame:
        """Each level of `across` against a reference, as a difference and a ratio with a test.

        `reference` is a level, a list of levels to pool, or None for the group's other rows.
        `adjust` corrects the two-sided p-values for their number.

        >>> df = pl.DataFrame({"y": [1] * 40, "p": [0.9] * 28 + [0.1] * 12})
        >>> df = df.with_columns(site=pl.Series(["old"] * 20 + ["new"] * 20))
        >>> found = df.eval.compare_groups("y", "p", across="site", metrics="recall")
        >>> found.select("site", "value", "ratio", pl.col("diff_high").round(2)).row(0)
        ('new', 0.4, 0.4, -0.33)
        """
        chosen = measures.choose(metrics, options.get("prediction") is not None)
        uncertainty = Uncertainty.parse(options, ci)

        def query(request: Request) -> Query:
            return compare_groups(request, chosen, adjust, uncertainty)

        given = {**options, "across": across, "reference": reference}
        return self._run(label, score, given, query, measures.take_any_classes(chosen))
