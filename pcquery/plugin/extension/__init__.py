"""A loadable DuckDB extension: a relay in C, and the Python process that does its work."""
