"""The summary picture of an image: the image itself, what is marked on it, and a legend, all in the pixels."""

from dicom_node.results.presentation.drawing.panels import SHOWN_FRAMES, thumbnail
from dicom_node.results.presentation.drawing.summary import drawn, shown_maps

__all__ = ["SHOWN_FRAMES", "drawn", "shown_maps", "thumbnail"]
