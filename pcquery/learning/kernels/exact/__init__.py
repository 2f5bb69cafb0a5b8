"""The search for a short rule that fits rows whose labels are all known."""
