"""Explain, evaluate, check and refine a concept."""
