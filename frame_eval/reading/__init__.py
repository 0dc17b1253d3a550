"""How users' columns become examples, and examples become cases. Terms, for every engine."""
