"""This package writes rules and scores as sqlglot trees, and as whole statements."""
