"""The one-page report. Needs the `plot` extra."""
