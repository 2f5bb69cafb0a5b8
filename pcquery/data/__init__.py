"""A table, wherever it lives."""
