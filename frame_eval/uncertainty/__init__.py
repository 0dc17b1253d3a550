"""Intervals and tests as terms, so that every engine computes them."""
