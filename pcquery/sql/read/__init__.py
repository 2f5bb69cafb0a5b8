"""SQL that a person typed, read back as a rule."""
