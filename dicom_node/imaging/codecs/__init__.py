"""Decoders for compressed pixel data and for video."""
