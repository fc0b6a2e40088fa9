"""Routes: the rules that decide which models read an image, and where the results go."""
