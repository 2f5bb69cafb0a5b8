"""The scorecard: a small circuit that is fitted to the chances, pruned, and rounded to whole points."""
