"""The scorecard: conditions that are fitted to the chances by least squares, and given whole points."""
