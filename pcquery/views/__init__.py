"""Creating, verifying and storing views."""
