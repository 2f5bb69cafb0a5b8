"""Features, conditions and clauses: their simplification, entropy and wording."""
