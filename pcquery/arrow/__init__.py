"""This package evaluates rules on Arrow data. It gives learning its values, and checks each view's SQL."""
