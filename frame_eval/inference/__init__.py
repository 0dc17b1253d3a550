"""From numbers to decisions: intervals, comparisons, thresholds and weak slices."""
