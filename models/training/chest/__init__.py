"""Training the chest classifier."""
