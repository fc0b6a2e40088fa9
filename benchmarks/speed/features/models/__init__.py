"""Importing, evaluating and training models."""
