"""DICOM only: receiving, sending, decoding pixels, cleaning headers and building Structured Reports."""

MANUFACTURER = "wetread"
"""Written into every object that we make, which is how we know one that comes back."""
