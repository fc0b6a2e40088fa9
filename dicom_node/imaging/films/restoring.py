"""Restoring a radiograph: making it upright, with square pixels, and cut to what its header says is image."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydicom import Dataset

from dicom_node.dataset.files import parse_image
from dicom_node.dataset.header import Header
from dicom_node.errors import decoding
from dicom_node.imaging.films.bits import meaningful_bits
from dicom_node.imaging.films.masks import Mask, shown_area
from dicom_node.imaging.films.orientation import Placement, Rectangle, Turn, is_oblong, pixel_aspect
from dicom_node.imaging.films.tones import choose_tones
from dicom_node.imaging.greyscale import is_inverted, shaded
from dicom_node.imaging.pixels import Decoded, decode, drop_excess_padding, require_grey, samples_of

_GROUPS = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
_MACROS = (
    "FrameVOILUTSequence",
    "PixelValueTransformationSequence",
    "FrameDisplayShutterSequence",
    "FramePixelDataPropertiesSequence",
    "PatientOrientationInFrameSequence",
)
_SAMPLED = 128
"""The middle of a film is sampled at about this many pixels each way."""


@dataclass(frozen=True)
class Restored(Decoded):
    """A restored film, with a record of what was done to it."""

    placement: Placement
    steps: tuple[str, ...]
    """What was done besides applying the window, in words, for the audit record."""
    contradiction: str | None
    """How the header contradicts itself about polarity, or None if it does not."""

    def stored(self, rectangle: Rectangle) -> tuple[int, int, int, int]:
        """Convert a rectangle in pixels of the picture to pixels of the stored image."""
        height, width = self.picture.shape
        left, top, right, bottom = rectangle
        return self.placement.stored((left / width, top / height, right / width, bottom / height))


def restore(stream: BinaryIO) -> Iterator[Restored]:
    """Yield the film as its header describes it, and then the alternatives to try if the model declines that.

    The alternatives have the other polarity, if the header contradicts itself, or ignore Patient Orientation. It raises
    the same errors as `decode`.
    """
    dataset = parse_image(stream)
    with decoding():
        drop_excess_padding(dataset)
        raw = samples_of(dataset, correct_unused_bits=False)
        if raw.ndim == 3:
            require_grey(raw)
            stored, bits_note = raw.mean(axis=2).round().astype(raw.dtype), None
        else:
            stored, bits_note = meaningful_bits(raw, dataset)
        header = Header(_with_functional_groups(dataset))
        shown, masks = shown_area(stored, header)
        rows, columns = _extent(shown, stored.shape)
        stored = stored[rows, columns]
        if shown is not None:
            shown = shown[rows, columns]
        tones = choose_tones(stored if shown is None else stored[shown], _middle(stored, shown), header)
    aspect, contradiction = pixel_aspect(header), _contradiction(header)
    steps = [bits_note] if bits_note else []
    steps += [f"cut to its {mask}" for mask in masks]
    steps += tones.notes
    stated_turn = Turn.of(header)
    turns = [stated_turn]
    if stated_turn != Turn():
        turns.append(Turn())
    polarities = [is_inverted(header)]
    if contradiction:
        polarities.append(not is_inverted(header))
    for turn, inverted in product(turns, polarities):
        picture = shaded(stored, tones.lowest, 1 - tones.shades if inverted else tones.shades)
        if shown is not None:
            picture *= shown
        square = _with_square_pixels(picture, aspect)
        taken = list(steps)
        if square is not picture:
            taken.append(f"pixels {aspect:.3g} times as tall as wide were made square")
        if turn != Turn():
            taken.append("put upright by its Patient Orientation")
        if turn != stated_turn:
            taken.append("its Patient Orientation was left out, as the film was declined that way")
        if contradiction:
            polarity = "inverted" if inverted else "not inverted"
            taken.append(f"{polarity}, where {contradiction}")
        yield Restored(turn.apply(square), tones.window, Placement(rows, columns, turn), tuple(taken), contradiction)


def picture_of(stream: BinaryIO, restored: bool, colour: bool = False) -> NDArray[np.float32]:
    """Return one picture of an image, restored or plain, for a caller that tries no alternatives."""
    if restored:
        return next(restore(stream)).picture
    return decode(stream, colour).picture


def _with_functional_groups(dataset: Dataset) -> Dataset:
    """Copy an enhanced object's window, shutter and the like from its functional groups (PS3.3 C.7.6.16) to the top."""
    for groups, macro in product(_GROUPS, _MACROS):
        for group in (dataset.get(groups) or [])[:1]:
            for item in (group.get(macro) or [])[:1]:
                dataset.update(item)
    return dataset


def _contradiction(header: Header) -> str | None:
    """Describe a header's contradiction about polarity, or return None if there is none.

    PS3.3 C.8.11.3 pairs MONOCHROME1 with INVERSE, and MONOCHROME2 with IDENTITY.
    """
    pair = (header.text("PhotometricInterpretation"), header.text("PresentationLUTShape"))
    if pair in (("MONOCHROME2", "INVERSE"), ("MONOCHROME1", "IDENTITY")):
        return f"its Presentation LUT Shape, {pair[1]}, contradicts {pair[0]}"
    return None


def _extent(shown: Mask | None, shape: tuple[int, ...]) -> tuple[slice, slice]:
    if shown is None:
        return slice(0, shape[0]), slice(0, shape[1])
    rows, columns = np.flatnonzero(shown.any(axis=1)).tolist(), np.flatnonzero(shown.any(axis=0)).tolist()
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def _middle(stored: NDArray[np.integer], shown: Mask | None) -> NDArray[np.integer]:
    """Return a sample of the middle three fifths each way, where a film has anatomy and no air or markers."""
    grid = tuple(slice(length // 5, length - length // 5, length // _SAMPLED + 1) for length in stored.shape)
    if shown is None:
        return stored[grid].ravel()
    return np.asarray(stored[grid][shown[grid]] if shown[grid].any() else stored[shown])


def _with_square_pixels(picture: NDArray[np.float32], aspect: float) -> NDArray[np.float32]:
    """Resample a picture to square pixels. The finer direction is made coarser, so the picture never grows."""
    if not is_oblong(aspect):
        return picture
    height, width = picture.shape
    size = (max(round(width / max(aspect, 1)), 1), max(round(height * min(aspect, 1)), 1))
    return np.asarray(Image.fromarray(picture).resize(size, Image.Resampling.BICUBIC)).clip(0, 1)
