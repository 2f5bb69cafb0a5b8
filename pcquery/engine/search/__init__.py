"""The search for clauses."""
