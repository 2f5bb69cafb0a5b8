"""A concept, or its rows, in another tool's format."""
