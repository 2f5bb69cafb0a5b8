"""The local page: a way in for people who use neither SQL nor a shell."""
