"""Probabilistic circuits: their structure, inference and EM."""
