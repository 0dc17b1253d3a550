"""The three ways to answer a query: in memory, as one SELECT, and as a Polars expression."""
