"""Classes from other specialties, for episodes. A relation module learns to compare only from many classes."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from importlib.resources.abc import Traversable

import numpy as np
from PIL import Image

from models.data.augmentation import to_picture
from models.errors import ModelError
from models.inference.pictures.preprocessing import Picture, Pixels
from models.tasks.capsule.options import MAX_SHOTS
from models.training.binary.other_images import OtherImages

_FEWEST, _MOST = 2 * (MAX_SHOTS + 1), 100
"""A class with fewer images than the first is left out. Of one with more than the second, a sample is kept."""


class OtherClasses:
    """Small copies of the images of each class, in memory. Classes of one name in several sources are one class."""

    def __init__(self, sources: Sequence[OtherImages], held_out: Collection[str], side: int) -> None:
        files: dict[str, list[Traversable]] = defaultdict(list)
        self._source_of: dict[str, str] = {}
        for source in sources:
            for classes, own in source.by_class.items():
                if len(classes) == 1:
                    files[classes[0]] += own
                    self._source_of.setdefault(classes[0], source.name)
        self._pixels = {
            name: [_small(file, side) for file in own[:: len(own) // _MOST + 1]]
            for name, own in files.items()
            if len(own) >= _FEWEST
        }
        if unknown := [name for name in held_out if name not in self._pixels]:
            raise ModelError(f"held_out names {unknown[0]!r}, and the other classes are: {', '.join(self._pixels)}")
        self.trained = [name for name in self._pixels if name not in held_out]

    def pictures(self, name: str) -> list[Picture]:
        """All that is kept of one class."""
        return [to_picture(pixels) for pixels in self._pixels[name]]

    def episode(self, ways: int, each: int, rng: np.random.Generator) -> list[Picture]:
        """`each` pictures of `ways` classes, class by class. As many as can be are of one source, which is harder."""
        source = rng.choice(sorted({self._source_of[name] for name in self.trained}))
        shuffled = [self.trained[index] for index in rng.permutation(len(self.trained))]
        chosen = sorted(shuffled, key=lambda name: self._source_of[name] != source)[:ways]
        return [
            to_picture(self._pixels[name][index])
            for name in chosen
            for index in rng.choice(len(self._pixels[name]), each, replace=False)
        ]


def _small(file: Traversable, side: int) -> Pixels:
    """An image as a colour square. It may be grey, such as a radiograph, which the task's own loader refuses."""
    try:
        with file.open("rb") as stream, Image.open(stream) as image:
            image.draft("RGB", (side, side))
            return np.asarray(image.convert("RGB").resize((side, side)))
    except OSError as error:
        raise ModelError(f"cannot read the image {file}: {error}") from error
