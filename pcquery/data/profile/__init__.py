"""What each column of a table holds, and how a rule may test it."""
