"""Running a trained bundle on single pictures, on the tiles of a slide, or on the frames of a recording."""
