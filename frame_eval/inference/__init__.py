"""Methods that run only on pandas and Polars, through the local engine's facade."""
