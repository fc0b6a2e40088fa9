"""Recognising a processed copy of an exposure: a sharpened or bone-only image, or another product's capture.

An Image Type of DERIVED is not enough. Some consoles mark every film so, and a second exposure must never be taken for
a copy.
"""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter
from pydicom.uid import UID

from dicom_node.dataset.header import Header

_SIDE = 128
_SAME_STRUCTURE = 0.6
"""The least correlation of ribs and vessels between a film and its copy.

Two exposures of one patient differ in breath and posture, and correlate far less.
"""
_PROCESSED = re.compile(r"\bbone|soft.?tissue|suppress|subtract|enhanc|sharpen|\bedge|clearread|companion", re.I)
_DESCRIPTIONS = ("SeriesDescription", "ImageComments", "DerivationDescription", "ImageType")


@dataclass(frozen=True)
class Exposure:
    """A readable film, with what is needed to compare it with the others of its study."""

    header: Header
    structure: NDArray[np.float32]
    """The film's fine structure, from `structure_of`."""

    def is_copy_of(self, other: "Exposure") -> bool:
        """Whether this film was made from the same exposure as the other, and is the more processed of the two."""
        if other._is_source_of(self) != self._is_source_of(other):
            return other._is_source_of(self) and self._remoteness >= other._remoteness and self._is_derived
        if self._remoteness <= other._remoteness:
            return False
        return self._shares_its_origin(other) or abs(float(self.structure @ other.structure)) >= _SAME_STRUCTURE

    @property
    def _remoteness(self) -> tuple[bool, ...]:
        """A sort key for how much the header says that the film was processed. Earlier signs outweigh later ones."""
        return self._is_capture, self._is_processed, "SECONDARY" in self._types, self._is_derived

    @property
    def _types(self) -> list[str]:
        return [value.upper() for value in self.header.values("ImageType")]

    @property
    def _is_derived(self) -> bool:
        return "ORIGINAL" not in self._types or self._is_capture or self._is_processed

    @property
    def _is_capture(self) -> bool:
        return "Secondary Capture" in UID(self.header.text("SOPClassUID")).name

    @property
    def _is_processed(self) -> bool:
        return any(_PROCESSED.search(self.header.text(keyword)) for keyword in _DESCRIPTIONS)

    @property
    def _sources(self) -> set[str]:
        return set(self.header.values("SourceImageSequence.ReferencedSOPInstanceUID"))

    def _is_source_of(self, other: "Exposure") -> bool:
        return self.header.sop_instance_uid in other._sources

    def _shares_its_origin(self, other: "Exposure") -> bool:
        """Whether the headers show that both films come from one exposure.

        A capture, or a secondary picture such as bones alone, is never an exposure of its own, whatever it refers to.
        """
        if self._is_capture or (self._is_processed and "SECONDARY" in self._types):
            return True
        events = [set(one.header.values("IrradiationEventUID")) for one in (self, other)]
        return bool(self._sources & other._sources or events[0] & events[1])


def structure_of(picture: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return a film's fine structure as a unit vector. Neither its tone nor sharpening changes that much."""
    step = max(min(picture.shape) // (4 * _SIDE), 1)
    sample = picture[::step, ::step]
    shades = Image.fromarray(((sample - sample.min()) * (255 / (np.ptp(sample) or 1))).astype(np.uint8))
    small = shades.resize((_SIDE, _SIDE), Image.Resampling.BOX)
    detail = np.asarray(small, np.float32) - np.asarray(small.filter(ImageFilter.GaussianBlur(2)))
    # The margins are left out, because edges and markers are the same on any two films of one room.
    inner = detail[_SIDE // 8 : -_SIDE // 8, _SIDE // 8 : -_SIDE // 8].ravel()
    tamed = np.sign(inner) * np.sqrt(np.abs(inner))  # The root keeps strong outlines from dominating.
    return np.asarray(tamed / (np.linalg.norm(tamed) or 1), np.float32)
