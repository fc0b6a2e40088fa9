"""The two stages of the paper: the image branches, then the label graph."""
