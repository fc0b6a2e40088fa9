"""Labels from a site's readers: read from a table, and given to evaluation, calibration and training."""
