"""This package reads SQL that a person typed, or that pcquery printed for DuckDB, back as a rule.

From the bottom up: `trees` takes the text apart, `recognising` tells which expression a piece of it is,
`comparisons` reads one test, `parse` reads a whole condition or formula, and `on_table` does so against a
real table. A new kind of expression owes no reader: SQL that none of these knows is refused in a sentence.
"""
