"""The terms that turn users' columns into examples, and examples into cases, on every engine."""
