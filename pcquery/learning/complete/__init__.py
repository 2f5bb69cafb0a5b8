"""Learning from a complete list, where every other row is known not to belong."""
