"""Importing a site's own networks: a classifier that a card describes, or a backbone to train from."""
