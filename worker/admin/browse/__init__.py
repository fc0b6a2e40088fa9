"""Browsing: finding studies, looking at one, and counting them over time."""
