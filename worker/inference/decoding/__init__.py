"""Decoding an image of one frame: in the thread that asks, or in another process where there are spare cores."""
