"""Learning from the answers that a person gives about single rows."""
