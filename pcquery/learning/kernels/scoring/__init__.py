"""Each row's chance of belonging: the scorers, the box model and calibration."""
