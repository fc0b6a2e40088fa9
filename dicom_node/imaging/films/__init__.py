"""Radiographs: from what a console stored to the upright film that a radiologist would be shown."""
