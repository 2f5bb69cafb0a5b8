"""This package writes rules as SQL in each dialect, and reads typed SQL back as rules."""
