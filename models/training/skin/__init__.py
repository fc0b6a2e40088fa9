"""Training the skin classifier."""
