"""Processed copies of one exposure. Only the original counts: the highest of all their scores would flag too much."""

from collections.abc import Sequence

from dicom_node.imaging.films.copies import Exposure
from dicom_node.results.report import ImageResult
from worker.inference.readers.image_result import ImageReading

_COPY = "it is a processed copy or a capture, and the original film was read"


def without_copies(readings: Sequence[ImageReading]) -> list[ImageReading]:
    """The readings, with each copy declined. A copy whose original could not be read stands in for it."""
    films = {
        number: Exposure(reading.result.header, reading.structure)
        for number, reading in enumerate(readings)
        if reading.structure is not None
    }
    copies = {number for number, film in films.items() if any(map(film.is_copy_of, films.values()))}
    if len(copies) == len(films):  # Headers can name each other as their source in a ring.
        return list(readings)
    return [
        ImageReading(ImageResult(reading.result.header, "declined", _COPY), {"companion": True})
        if number in copies
        else reading
        for number, reading in enumerate(readings)
    ]
