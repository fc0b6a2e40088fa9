"""Entries, which say what a data set knows of one image, and the search for image files."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources.abc import Traversable
from pathlib import PurePosixPath

from PIL import Image

from models.data.layouts.tables import word

NOT_TEST = "train or val"
"""The split of a publisher's training part. Validation images have yet to be taken from it."""


@dataclass(frozen=True)
class Entry:
    """One image as its data set lists it, before its classes are checked and its split is drawn."""

    where: str
    """The table and line, or the file, for error messages."""
    image: str
    file: Traversable
    classes: tuple[str, ...]
    group: str
    """The patient. Empty if the data set does not say."""
    split: str
    """Empty if the data set does not say."""
    needs_group: bool = False
    """Whether it is an error if neither the entry nor its file names the patient."""


def classes_of(cell: str) -> tuple[str, ...]:
    """Return the classes in a table's cell, in which `|` separates them."""
    return tuple(word(name) for name in cell.split("|"))


def images(folder: Traversable, above: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Traversable]]:
    """Yield each image file under a folder, with the names of the folders that lead to it.

    DICOM files are often named by their UID or have no extension. Such names count as images in subfolders only.
    """
    stills = {suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    known = {*stills, ".dcm", ".dicom", ".ima"}
    for child in visible(folder):
        suffix = PurePosixPath(child.name).suffix.lower()
        may_be_dicom = not suffix or suffix[1:].isdecimal()
        if child.is_dir():
            yield from images(child, (*above, child.name))
        elif suffix in known or (above and may_be_dicom):
            yield above, child


def visible(folder: Traversable) -> list[Traversable]:
    """Return a folder's contents in order of name, without hidden files, macOS's metadata or a DICOMDIR."""
    hidden = (".", "__MACOSX", "DICOMDIR")
    return sorted((child for child in folder.iterdir() if not child.name.startswith(hidden)), key=lambda one: one.name)
