"""Altair charts of the tables that the methods return. Needs the `plot` extra."""
