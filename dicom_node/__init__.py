"""DICOM only: receiving, sending, fetching, decoding pixels, cleaning headers and building results."""

MANUFACTURER = "wetread"
"""The Manufacturer of every object that wetread makes. It is how a result is recognised if it comes back."""

IMPLEMENTATION_UID = "2.25.219093861412893375301629846201170957741"
"""wetread's Implementation Class UID (PS3.7 D.3.3.2)."""
