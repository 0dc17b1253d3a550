"""Summaries: small tables of counts that stand for many rows."""

from typing import Any, Unpack

from frame_eval.hosts.methods.base import Frame, Methods
from frame_eval.queries.query import require_per_class
from frame_eval.queries.summary import summarize
from frame_eval.request.options import Shared, takes_options


class Summaries(Methods[Frame]):
    @takes_options
    def summarize(
        self, label: Any, score: Any, *, digits: int | None = 3, **options: Unpack[Shared]
    ) -> Frame:
        """Label counts for each rounded score. Concatenate batches, and read with `fe.outcomes`.

        A probability p keeps `digits` significant digits of min(p, 1 - p), and a logit keeps
        `digits - 1` decimals. None keeps scores exact. A null label counts in `n` alone.

        >>> df = pl.DataFrame({"y": [0, 1, None, 1], "p": [0.001274, 0.31249, 0.31249, 0.998731]})
        >>> df.eval.summarize("y", "p").rows()
        [(0.99873, 1, 1, 0), (0.312, 2, 1, 0), (0.00127, 1, 0, 1)]
        """
        require_per_class("summarize", options)
        return self._run(summarize, label, score, options, digits)
