"""Images of other specialties, which an option names: for the suitability head, or as more classes for episodes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources.abc import Traversable
from pathlib import Path

from models.data.layouts.entries import images
from models.data.layouts.folders import TABLE, entries
from models.data.layouts.tables import word
from models.data.sources import open_source
from models.errors import ModelError


@dataclass(frozen=True)
class OtherImages:
    """The training images of one folder or zip file."""

    name: str
    words: str
    """What they show, as a refusal says it."""
    by_class: dict[tuple[str, ...], list[Traversable]]

    @property
    def files(self) -> list[Traversable]:
        """All the images, whatever their class."""
        return [file for files in self.by_class.values() for file in files]


def read_other_images(option: str | None) -> list[OtherImages]:
    """The sources that an option lists between commas, each as `FOLDER` or `FOLDER=WORDS`."""
    found = []
    for item in option.split(",") if option else ():
        folder, _, words = (part.strip() for part in item.partition("="))
        name, root = open_source(Path(folder))
        if not (by_class := _by_class(root)):
            raise ModelError(f"{folder} holds no image to train on")
        found.append(OtherImages(name, words or f"the images of {name}", by_class))
    return found


def names_of(sources: Sequence[OtherImages]) -> str | None:
    """The sources as a manifest records them. A bundle travels, so it does not say where they were."""
    return ", ".join(source.name for source in sources) or None


def _by_class(root: Traversable) -> dict[tuple[str, ...], list[Traversable]]:
    """With a table of labels, its validation and test images are left out. With none, each folder is a class."""
    by_class = defaultdict(list)
    if (root / TABLE).is_file():
        for entry in entries(root, {}):
            if entry.split not in ("val", "test"):
                by_class[entry.classes].append(entry.file)
    else:
        for folders, file in images(root):
            by_class[tuple(map(word, folders[:1]))].append(file)
    return dict(by_class)
