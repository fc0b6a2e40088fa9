"""Labelled images, in the layouts that sites and publishers keep them in."""
