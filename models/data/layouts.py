"""What a folder says about its images: by our table, by a publisher's, or by the names of its folders."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.resources.abc import Traversable
from pathlib import PurePosixPath

from PIL import Image

from models.data.examples import SPLITS, Vocabulary
from models.data.tables import rows, word
from models.errors import ModelError

log = logging.getLogger(__name__)

TABLE = "labels.csv"
NOT_TEST = "train or val"
"""The split of a publisher's training part, from which validation has yet to be taken."""

_SPLIT_FOLDERS = {"training": "train", "valid": "val", "validation": "val"} | {split: split for split in SPLITS}
_NCT_FOLDERS = {"nct_crc_he_100k": "train", "nct_crc_he_100k_nonorm": "train", "crc_val_he_7k": "test"}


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


def entries(root: Traversable, vocabulary: Vocabulary) -> list[Entry]:
    children = {child.name: child for child in _visible(root)}
    if TABLE in children:
        return list(_our_table(root))
    if tables := sorted(name for name in children if name.startswith("Data_Entry_2017") and name.endswith(".csv")):
        return _chestxray14(root, children[tables[-1]])
    if len(children) == 1:
        (only,) = children.values()
        if only.is_dir() and word(only.name) not in {*vocabulary, *_SPLIT_FOLDERS}:
            return entries(only, vocabulary)  # The folder that unpacking or zipping puts around everything.
    return _class_folders(root, vocabulary)


def _our_table(root: Traversable) -> Iterator[Entry]:
    for where, cells in rows(root / TABLE, ("image", "labels")):
        image = str(PurePosixPath(cells["image"].replace("\\", "/")))
        if (split := word(cells.get("split", ""))) and split not in _SPLIT_FOLDERS:
            raise ModelError(f"{where}: the split is {cells['split']!r}; use {', '.join(SPLITS)}")
        if not (file := root / image).is_file():
            raise ModelError(f"{where}: there is no file {image!r}")
        group = cells.get("group", "")
        yield Entry(where, image, file, _classes(cells["labels"]), group, _SPLIT_FOLDERS.get(split, ""), True)


def _chestxray14(root: Traversable, table: Traversable) -> list[Entry]:
    files = {file.name: file for _, file in _images(root)}
    official = root / "test_list.txt"
    test = set(official.read_text(encoding="utf-8-sig").split()) if official.is_file() else None
    found, absent = [], 0
    for where, cells in rows(table, ("image_index", "finding_labels", "patient_id")):
        if (image := cells["image_index"]) not in files:
            absent += 1
            continue
        split = "" if test is None else "test" if image in test else NOT_TEST
        found.append(Entry(where, image, files[image], _classes(cells["finding_labels"]), cells["patient_id"], split))
    if absent:  # It is published in twelve parts, and few people fetch them all.
        log.warning("%d images of %s are not there and are left out", absent, table)
    return found


def _class_folders(root: Traversable, vocabulary: Vocabulary) -> list[Entry]:
    """`[split/]class/[patient/]image`, which is also how NCT-CRC-HE comes."""
    found = []
    for folders, file in _images(root):
        words = [word(folder) for folder in folders]
        if (depth := next((index for index, name in enumerate(words) if name in vocabulary), None)) is None:
            raise ModelError(f"{file} is in no folder named {', '.join(vocabulary)}, and {root} has no {TABLE}")
        named = [(_SPLIT_FOLDERS | _NCT_FOLDERS).get(name) for name in words[:depth]]
        split = next(filter(None, reversed(named)), _NCT_FOLDERS.get(word(root.name), ""))
        patient = folders[depth + 1] if len(folders) > depth + 1 else ""
        found.append(Entry(str(file), "/".join([*folders, file.name]), file, (words[depth],), patient, split))
    if any(entry.split == "val" for entry in found):
        return found
    return [replace(entry, split=NOT_TEST) if entry.split == "train" else entry for entry in found]


def _classes(cell: str) -> tuple[str, ...]:
    return tuple(word(name) for name in cell.split("|"))


def _images(folder: Traversable, above: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Traversable]]:
    """Each image with the folders that lead to it. DICOM files may be named by their UID, or have no extension."""
    stills = {suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    for child in _visible(folder):
        suffix = PurePosixPath(child.name).suffix.lower()
        if child.is_dir():
            yield from _images(child, (*above, child.name))
        elif suffix in {*stills, ".dcm", ".dicom", ".ima"} or (above and (not suffix or suffix[1:].isdecimal())):
            yield above, child


def _visible(folder: Traversable) -> list[Traversable]:
    hidden = (".", "__MACOSX", "DICOMDIR")
    return sorted((child for child in folder.iterdir() if not child.name.startswith(hidden)), key=lambda one: one.name)
