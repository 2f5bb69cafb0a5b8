"""Which features to try across links. docs/method.md explains the search."""
