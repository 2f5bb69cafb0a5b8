"""pcquery's SQL functions inside DuckDB."""
