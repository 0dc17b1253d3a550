"""The language that formulas are written in, and its translation for each engine."""
