"""Frames that follow one another in time: in one object, or as the images of one series."""
