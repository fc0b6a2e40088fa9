"""DICOM only: receiving, sending, fetching, decoding pixels, cleaning headers and building results."""

MANUFACTURER = "wetread"
"""Written into every object that we make, which is how we know one that comes back."""

IMPLEMENTATION_UID = "2.25.219093861412893375301629846201170957741"
