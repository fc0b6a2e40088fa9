"""Catch-up: searching an archive for recent studies that should have arrived and have not, and fetching them."""
