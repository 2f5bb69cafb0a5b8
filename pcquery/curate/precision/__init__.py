"""Measuring and promising a view's precision from a person's answers."""
