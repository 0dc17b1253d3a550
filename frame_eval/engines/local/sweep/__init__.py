"""Order each group by score once, accumulate, and compute terms. The only place that sorts."""
