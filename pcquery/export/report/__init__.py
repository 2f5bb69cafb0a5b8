"""The HTML page about a concept."""
