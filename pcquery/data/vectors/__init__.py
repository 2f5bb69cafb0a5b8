"""The vectors that `embed` makes of a column of text: their model, their table, and keeping it current."""
