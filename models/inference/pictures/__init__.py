"""Preparing a picture for a network, and finding places in it."""
