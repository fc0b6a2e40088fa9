"""Decoding: films in each transfer syntax, the tiles of slides and the frames of recordings."""
