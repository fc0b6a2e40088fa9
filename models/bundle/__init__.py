"""Bundles: a manifest and trained weights in one folder. Reading one needs no torch."""
