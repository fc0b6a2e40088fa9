"""Melanoma in dermoscopic images."""
