"""Look at a concept without changing it: explain, evaluate, check and diff."""
