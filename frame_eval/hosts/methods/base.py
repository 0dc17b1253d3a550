"""What every method does with its query."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

import pandas as pd

from frame_eval.hosts.host import Host
from frame_eval.hosts.pandas_values import frame_to_polars
from frame_eval.queries.query import Query
from frame_eval.request.request import Request

Frame = TypeVar("Frame")


class Methods(Generic[Frame]):
    def __init__(self, new_host: Callable[[], Host]) -> None:
        self._new_host = new_host

    def _run(
        self,
        label: Any,
        score: Any,
        options: Mapping[str, Any],
        query: Callable[[Request], Query],
        any_classes: bool = False,
    ) -> Frame:
        """With `any_classes`, predicted labels are multiclass unless an option says binary."""
        threshold = options.get("threshold")
        if isinstance(threshold, pd.DataFrame):
            options = {**options, "threshold": frame_to_polars(threshold)}
        host = self._new_host()
        request = Request.parse(host, label, score, options, any_classes=any_classes)
        result: Frame = host.run(query(request))
        return result
