"""Arrays in, arrays out. The engine knows nothing of names, values or SQL."""
