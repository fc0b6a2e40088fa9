"""Training bundles. The shared steps are here, and each task has a folder."""
