"""Pixels: from stored images, recordings and whole slides to pictures that a model can read."""
