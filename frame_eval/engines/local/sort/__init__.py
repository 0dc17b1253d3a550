"""Sorting cases by group and falling score."""
