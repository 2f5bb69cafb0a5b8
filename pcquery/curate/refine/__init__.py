"""Correcting a concept, and learning it again."""
