"""From a query to a `Program`. Nothing here sees the data."""
