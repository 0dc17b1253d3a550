"""The methods of `.eval`, by family. Each parses its own arguments, and names its query."""
