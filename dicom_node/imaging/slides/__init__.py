"""Whole-slide images: their pyramids, and any part of their pixels in bounded memory."""
