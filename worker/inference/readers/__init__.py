"""Reading each kind of image: single frames, recordings and whole slides."""
