"""Rules on Arrow data."""
