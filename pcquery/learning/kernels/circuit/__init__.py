"""Probabilistic circuits: structure, EM, inference and pruning."""
