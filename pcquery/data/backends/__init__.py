"""One small file an engine. SQL is executed here and nowhere else."""
