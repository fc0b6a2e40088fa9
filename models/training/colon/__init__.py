"""Training the colon classifier."""
