"""Metrics as Polars expressions. Each group becomes a list of cases, which formulas reduce."""
