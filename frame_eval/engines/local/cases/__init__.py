"""From a frame to checked cases: rows of (group, positive?, score, weight)."""
