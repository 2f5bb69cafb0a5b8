"""This package defines features, conditions, rules and scorecards, and simplifies and words them."""
