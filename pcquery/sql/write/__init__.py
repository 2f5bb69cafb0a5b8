"""Rules and scores as sqlglot trees."""
