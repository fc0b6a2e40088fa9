"""The kinds of object that we make, as a destination's settings name them."""

from enum import StrEnum


class ObjectKind(StrEnum):
    TEXT = "text"
    CODED = "coded"
    DRAFT = "draft"
    HEAT_MAP = "heat-map"
    KEY_IMAGES = "key-images"
    REJECTION = "rejection"


SERIES_NUMBERS = {kind: number for number, kind in enumerate(ObjectKind, start=9001)}
REPORTS = (ObjectKind.TEXT, ObjectKind.CODED, ObjectKind.DRAFT)
"""The Structured Reports, which can name the documents that they replace."""
