"""From a list of examples to the rows that it names."""
