"""`plot` and `report`. Altair is imported only once one of them is used."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd
import polars as pl

from frame_eval.hosts.host import Host
from frame_eval.hosts.pandas_host import PandasFrame
from frame_eval.hosts.polars_host import PolarsFrame
from frame_eval.inference.verdicts import GateResult
from frame_eval.metrics.registry import MetricsLike
from frame_eval.plots.periods import PERIODS
from frame_eval.request.options import SummaryOptions, takes_options

if TYPE_CHECKING:
    from frame_eval.plots.namespace import Plots
    from frame_eval.report.report import Report


class Presentation:
    _new_host: Callable[[], Host]

    @property
    def plot(self) -> "Plots":
        """Altair charts: curves, calibration, confusion, segments, trends and comparisons.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.plot.roc("y", "p").properties(width=500).width
        500
        """
        with _plot_extra():
            from frame_eval.plots.namespace import Plots
        return Plots(
            self, self._new_host, lambda time: partial(_period_key, self._new_host(), time)
        )

    @takes_options
    def report(
        self,
        label: Any,
        score: Any = None,
        *,
        time: Any = None,
        metrics: MetricsLike | None = None,
        title: str | None = None,
        notes: str | None = None,
        sections: str | Iterable[str] | None = None,
        gate: GateResult | None = None,
        **options: Unpack[SummaryOptions],
    ) -> "Report":
        """One page on how good the predictions are. `.save(path)` writes it, to open offline.

        `by` adds a table of segments, several models a comparison, and `time` a trend.
        `metrics` are those of its headline, comparison, segments and trend, the main one first.
        The result of `gate` and your own `notes`, as plain text, lead the page. `sections` picks
        from findings, headline, comparison, plots, classes, gains, segments and trend.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.report("y", "p", threshold=0.3).tables["overall"]["recall"].item()
        1.0
        """
        with _plot_extra():
            from frame_eval.plots.call import Call
            from frame_eval.report.contents import Contents, page_of
            from frame_eval.report.report import Report
        call = Call.parse(self, self._new_host, label, score, options)
        contents = Contents(title, notes, sections, gate)
        page = page_of(call, time, partial(_period_key, self._new_host(), time), metrics, contents)
        tables = {
            name: result if isinstance(result, pd.DataFrame) else collected
            for name, (result, collected) in call.kept.items()
        }
        return Report(page, tables)


def _period_key(host: Host, time: Any, period: str) -> Any:
    """A key for the start of each row's period, or None where `time` cannot be rounded so."""
    if not isinstance(time, str):
        return None
    every, frequency = PERIODS[period]
    dtype = host.columns(time)[0].dtype
    if isinstance(host, PolarsFrame) and dtype in (pl.Date, pl.Datetime):
        times = pl.col(f"^{pl.escape_regex(time)}$")
        if getattr(dtype, "time_zone", None) and period != "hour":
            # Where clocks go back at midnight, a day has two starts. Its first row picks one.
            times = times.min().over(times.dt.replace_time_zone(None).dt.truncate(every))
        return times.dt.truncate(every)
    if isinstance(host, PandasFrame) and dtype == pl.Datetime:
        return host.period_starts(time, frequency)
    return None


@contextmanager
def _plot_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'Plots and reports need {error.name}: pip install "frame_eval[plot]"', name=error.name
        ) from error
