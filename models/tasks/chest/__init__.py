"""Chest X-ray findings: a two-branch vision transformer with a label graph."""
