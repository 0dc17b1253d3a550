"""The manual's gate must also fail."""

import re

import pytest
from frames import ROOT


def test_the_gate_stops_a_worse_challenger_and_too_few_rows(monkeypatch):
    monkeypatch.chdir(ROOT)
    page, names = (ROOT / "docs/recipes.md").read_text("utf-8"), {}
    setup, *recipes = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(setup + next(code for code in recipes if "def gate" in code), names)
    gate, flights = names["gate"], names["flights"]
    with pytest.raises(SystemExit, match="p_schedule may be worse"):
        gate(flights, champion="p_weather", challenger="p_schedule")
    with pytest.raises(SystemExit):
        gate(flights.gather_every(2000), champion="p_schedule", challenger="p_weather")
