"""Services that list, train, evaluate and calibrate bundles."""
