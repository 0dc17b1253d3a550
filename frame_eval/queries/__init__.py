"""Query builders: each method's output terms, result shape and input requirements."""
