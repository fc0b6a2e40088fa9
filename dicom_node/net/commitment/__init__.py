"""The Storage Commitment Push Model (PS3.4 annex J), by which an archive promises to keep objects that it was sent."""
