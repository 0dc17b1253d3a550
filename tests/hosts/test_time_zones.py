"""Times are named, and references read, by the column's own clock."""

import datetime

import pandas as pd
import pytest
from dateutil import tz

import frame_eval as fe

ZONES = [
    *(datetime.timezone(datetime.timedelta(hours=hours)) for hours in (0, 2, -8, 5.5)),
    tz.tzoffset(None, 3 * 3600),
    # pandas 2 cannot read the zone files of a recent dateutil.
    *([] if pd.__version__.startswith("2.") else [tz.gettz("Europe/Paris")]),
]


def days(zone):
    """The first day's predictions are wrong. Paris changes its clocks on the second."""
    times = pd.to_datetime(["2020-03-28", "2020-03-29", "2020-03-30"]).repeat(2).tz_localize(zone)
    return pd.DataFrame({"t": times, "y": [1, 0, 0, 1, 0, 1], "p": [0.25, 0.75] * 3})


@pytest.mark.parametrize("zone", ZONES, ids=str)
def test_levels_in_a_zone_without_a_name(zone):
    frame = days(zone)
    first = frame["t"][0]
    found = frame.eval.gaps("y", "p", across="t", metrics="accuracy")
    assert found["lowest"].item() == f"{first.date()} 00:00:00"
    for reference in (str(first.date()), first, first.tz_convert("UTC")):
        found = frame.eval.compare_groups(
            "y", "p", across="t", metrics="accuracy", reference=reference
        )
        assert found["reference_value"].tolist() == [0, 0]


@pytest.mark.parametrize(
    "zone", [*ZONES, datetime.timezone(datetime.timedelta(minutes=7))], ids=str
)
def test_a_trends_reference_in_a_zone_without_a_name(zone):
    pytest.importorskip("altair")
    chart = days(zone).eval.plot.trend(
        "y", "p", time="t", metrics="accuracy", reference="2020-03-28"
    )
    rows = [row for rows in chart.to_dict()["datasets"].values() for row in rows]
    assert {row.get("reference_value") for row in rows} - {None} == {0}
    assert min(row["when"] for row in rows if "when" in row) == "2020-03-28"


def test_only_a_repeated_time_is_named_with_its_offset():
    times = pd.date_range("2024-11-03 05:00", periods=3, freq="h", tz="UTC")
    frame = pd.DataFrame({"t": times.tz_convert("America/New_York"), "y": 1, "p": [0.1, 0.5, 0.9]})
    names = []
    for rows in (frame[:2], frame[1:]):
        found = fe.evaluate(rows).gaps("y", "p", across="t", metrics="brier")
        names += [found["highest"].item(), found["lowest"].item()]
    assert [name.removeprefix("2024-11-03 ") for name in names] == [
        "01:00:00-04:00",
        "01:00:00-05:00",
        "01:00:00-05:00",
        "02:00:00",
    ]
