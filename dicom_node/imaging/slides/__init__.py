"""Whole-slide images (PS3.3 A.32.8): choosing a level of the pyramid, and reading any part in bounded memory."""
