"""The methods of `.eval`, by family. Each parses its arguments and runs a query."""
