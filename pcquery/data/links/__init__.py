"""The links between tables: given, declared or guessed; and the routes along them."""
