"""What a layout says about one image, and how the images are found."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources.abc import Traversable
from pathlib import PurePosixPath

from PIL import Image

from models.data.layouts.tables import word

NOT_TEST = "train or val"
"""The split of a publisher's training part, from which validation has yet to be taken."""


@dataclass(frozen=True)
class Entry:
    where: str
    image: str
    file: Traversable
    classes: tuple[str, ...]
    group: str
    """Empty where the source does not say. So is the split."""
    split: str
    needs_group: bool = False


def classes_of(cell: str) -> tuple[str, ...]:
    return tuple(word(name) for name in cell.split("|"))


def images(folder: Traversable, above: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Traversable]]:
    """Each image with the folders that lead to it. DICOM files may be named by their UID, or have no extension."""
    stills = {suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    for child in visible(folder):
        suffix = PurePosixPath(child.name).suffix.lower()
        if child.is_dir():
            yield from images(child, (*above, child.name))
        elif suffix in {*stills, ".dcm", ".dicom", ".ima"} or (above and (not suffix or suffix[1:].isdecimal())):
            yield above, child


def visible(folder: Traversable) -> list[Traversable]:
    hidden = (".", "__MACOSX", "DICOMDIR")
    return sorted((child for child in folder.iterdir() if not child.name.startswith(hidden)), key=lambda one: one.name)
