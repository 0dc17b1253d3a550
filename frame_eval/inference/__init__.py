"""What is no formula: procedures that run on the local engine's data."""
