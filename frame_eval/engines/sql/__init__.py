"""The SQL engine: it writes a query as one SELECT, to run where the data is."""
