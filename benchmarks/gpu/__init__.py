"""The tests and the figures of a GPU. They need no network, no data set and no program but Python."""
