"""Labelled images: a folder or zip file that holds `labels.csv`."""

import csv
import re
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.resources.abc import Traversable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from models.errors import ModelError
from models.preprocessing import Picture

TABLE = "labels.csv"
COLUMNS = ("image", "labels", "group", "split")
NO_FINDING = "no_finding"
SPLITS = ("train", "val", "test")

Loader = Callable[[Traversable], Picture]


@dataclass(frozen=True)
class Example:
    source: str
    image: str
    file: Traversable
    labels: frozenset[str]
    group: str
    split: str


def load_image(file: Traversable) -> Picture:
    """The default loader: any still image that Pillow opens, in grey."""
    try:
        with file.open("rb") as stream, Image.open(stream) as image:
            grey = np.asarray(image if image.mode == "I;16" else image.convert("L"))
    except OSError as error:
        raise ModelError(f"cannot read the image {file}: {error}") from error
    return grey.astype(np.float32) / np.float32(np.iinfo(grey.dtype).max)


def read_examples(sources: Iterable[Path], known_labels: Collection[str]) -> list[Example]:
    """Every row of the tables. A patient in two splits is refused, since it would flatter the figures."""
    examples = [example for source in sources for example in _read_table(source, known_labels)]
    splits: dict[str, str] = {}
    for example in examples:
        if (first := splits.setdefault(example.group, example.split)) != example.split:
            raise ModelError(f"group {example.group} is in both the {first} and the {example.split} split")
    return examples


def truth(examples: Sequence[Example], labels: Sequence[str]) -> NDArray[np.bool_]:
    """Examples x labels."""
    return np.array([[label in example.labels for label in labels] for example in examples], dtype=bool)


def _read_table(source: Path, known_labels: Collection[str]) -> list[Example]:
    root: Traversable = zipfile.Path(source) if zipfile.is_zipfile(source) else source
    table = root / TABLE
    if not table.is_file():
        raise ModelError(f"{source} is not a folder or zip file with a {TABLE}")
    examples: dict[str, Example] = {}
    for line, cells in _rows(table):
        image, labels, group, split = cells
        where = f"{table}, line {line}"
        names = frozenset(_word(label) for label in labels.split("|"))
        if not all(cells):
            raise ModelError(f"{where}: {COLUMNS[cells.index('')]} is empty")
        if unknown := sorted(names.difference(known_labels)):
            raise ModelError(f"{where}: unknown label {unknown[0]!r}; use {', '.join(known_labels)}")
        if _word(split) not in SPLITS:
            raise ModelError(f"{where}: the split is {split!r}; use {', '.join(SPLITS)}")
        if not (file := root / image.replace("\\", "/")).is_file():
            raise ModelError(f"{where}: there is no file {image!r}")
        if image in examples:
            raise ModelError(f"{where}: {image!r} is listed twice")
        examples[image] = Example(source.resolve().stem, image, file, names, group, _word(split))
    return list(examples.values())


def _rows(table: Traversable) -> Iterator[tuple[int, list[str]]]:
    """Each row's line and its cells in the order of COLUMNS, with whichever separator the header has."""
    try:
        lines = table.read_text(encoding="utf-8-sig").splitlines(keepends=True)
    except UnicodeDecodeError as error:
        raise ModelError(f"{table} is not UTF-8 text: save it as CSV UTF-8") from error
    for separator in ",;\t":
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        if header := next((names for row in rows if set(COLUMNS) <= set(names := list(map(_word, row)))), None):
            for row in rows:
                cells = dict(zip(header, map(str.strip, row), strict=False))
                if any(cells.values()):
                    yield rows.line_num, [cells.get(name, "") for name in COLUMNS]
            return
    raise ModelError(f"{table} has no header with the columns {', '.join(COLUMNS)}")


def _word(text: str) -> str:
    return re.sub(r"\s+", "_", text.strip().lower())
