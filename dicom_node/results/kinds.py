"""The kinds of object that we make, as a destination's settings name them."""

from enum import StrEnum


class ObjectKind(StrEnum):
    """A kind of object. Add new ones at the end: the order gives the series numbers."""

    TEXT = "text"
    CODED = "coded"
    DRAFT = "draft"
    HEAT_MAP = "heat-map"
    KEY_IMAGES = "key-images"
    REJECTION = "rejection"
    PRESENTATION_STATE = "presentation-state"


SERIES_NUMBERS = {kind: number for number, kind in enumerate(ObjectKind, start=9001)}
"""Each kind has a series of its own."""
REPORTS = (ObjectKind.TEXT, ObjectKind.CODED, ObjectKind.DRAFT)
"""The Structured Reports, which can name the documents that they replace."""
ON_REQUEST = (ObjectKind.PRESENTATION_STATE,)
"""The kinds that are made only if a destination lists them. Some viewers apply a presentation state without asking."""
DEFAULT_KINDS = tuple(kind for kind in ObjectKind if kind not in ON_REQUEST)
"""What a destination gets if its settings list no kinds."""
