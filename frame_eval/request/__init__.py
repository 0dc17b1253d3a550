"""Arguments, parsed once and checked against the schema."""
