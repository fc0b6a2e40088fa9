"""Recognising a data set's layout: our own table, a publisher's tables, or one folder for each class."""

from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from importlib.resources.abc import Traversable

from models.data.examples import SPLITS, Vocabulary
from models.data.layouts import publishers
from models.data.layouts.entries import NOT_TEST, Entry, classes_of, images, visible
from models.data.layouts.tables import image_path, rows, word
from models.errors import ModelError

TABLE = "labels.csv"

_SPLIT_FOLDERS = {"training": "train", "valid": "val", "validation": "val"} | {split: split for split in SPLITS}
_NCT_FOLDERS = {"nct_crc_he_100k": "train", "nct_crc_he_100k_nonorm": "train", "crc_val_he_7k": "test"}


def entries(root: Traversable, vocabulary: Vocabulary) -> list[Entry]:
    """List the images of the data set in a folder, whichever layout it has."""
    children = {child.name: child for child in visible(root)}
    if TABLE in children:
        return list(_our_table(root))
    if tables := sorted(name for name in children if fnmatchcase(name, "Data_Entry_2017*.csv")):
        return publishers.chestxray14(root, children[tables[-1]])
    if tables := [name for name in children if fnmatchcase(name, "ISBI2016_ISIC_Part3_*_GroundTruth.csv")]:
        return publishers.isic2016(root, (children[name] for name in tables))
    if len(children) == 1:
        (only,) = children.values()
        if only.is_dir() and word(only.name) not in {*vocabulary, *_SPLIT_FOLDERS}:
            return entries(only, vocabulary)  # Zipping or unpacking often adds one outer folder.
    return publishers.by_kvasir_video(_class_folders(root, vocabulary), vocabulary)


def _our_table(root: Traversable) -> Iterator[Entry]:
    for where, cells in rows(root / TABLE, ("image", "labels")):
        split = named_split(where, cells)
        image, file = listed_file(where, root, cells["image"])
        yield Entry(where, image, file, classes_of(cells["labels"]), cells.get("group", ""), split, needs_group=True)


def named_split(where: str, cells: dict[str, str]) -> str:
    """Return the split that a table's row names, or an empty string if it names none."""
    split = word(cells.get("split", ""))
    if split and split not in _SPLIT_FOLDERS:
        raise ModelError(f"{where}: the split is {cells['split']!r}; use {', '.join(SPLITS)}")
    return _SPLIT_FOLDERS.get(split, "")


def listed_file(where: str, root: Traversable, cell: str) -> tuple[str, Traversable]:
    """Return the name and the file of the image that a table's cell lists. Raises `ModelError` if it is missing."""
    image = image_path(cell)
    file = root / image
    if not file.is_file():
        raise ModelError(f"{where}: there is no file {image!r}")
    return image, file


def _class_folders(root: Traversable, vocabulary: Vocabulary) -> list[Entry]:
    """List images that are laid out as `[split/]class/[patient/]image`. NCT-CRC-HE is published like that."""
    found = []
    for folders, file in images(root):
        words = [word(folder) for folder in folders]
        depth = next((index for index, name in enumerate(words) if name in vocabulary), None)
        if depth is None:
            raise ModelError(f"{file} is in no folder named {', '.join(vocabulary)}, and {root} has no {TABLE}")
        split = _folder_split(root, words[:depth])
        patient = folders[depth + 1] if len(folders) > depth + 1 else ""
        found.append(Entry(str(file), "/".join([*folders, file.name]), file, (words[depth],), patient, split))
    if any(entry.split == "val" for entry in found):
        return found
    return [replace(entry, split=NOT_TEST) if entry.split == "train" else entry for entry in found]


def _folder_split(root: Traversable, folders: list[str]) -> str:
    """Return the split that the innermost of these folders names, or else the one that the root's name implies."""
    splits = _SPLIT_FOLDERS | _NCT_FOLDERS
    for folder in reversed(folders):
        if folder in splits:
            return splits[folder]
    return _NCT_FOLDERS.get(word(root.name), "")
