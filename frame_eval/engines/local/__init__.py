"""The engine for pandas and Polars frames: Polars reads the columns, and NumPy computes."""
