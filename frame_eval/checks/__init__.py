"""Validation rules, each defined once for all engines: a condition and its message."""
