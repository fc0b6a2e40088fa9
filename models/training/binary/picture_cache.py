"""Small copies of large training images, on disk. Decoding a large photograph takes longer than learning from it."""

import hashlib
from importlib.resources.abc import Traversable
from pathlib import Path

import numpy as np

from models.data.augmentation import to_picture, to_pixels
from models.data.examples import Loader
from models.inference.pictures.preprocessing import Picture, resize


class PictureCache:
    """A loader that gives each image of more than `side` x `side` pixels as a square of that size."""

    def __init__(self, folder: Path, side: int, load: Loader) -> None:
        self._folder, self._side, self._load = folder, side, load
        self._copies: dict[str, Path] = {}

    def __call__(self, file: Traversable) -> Picture:
        """The picture of a file, from its small copy if there is one."""
        copy = self._copy_of(file)
        if not copy.exists():
            picture = self._load(file)
            if picture.shape[0] * picture.shape[1] <= self._side**2:
                return picture
            self._folder.mkdir(parents=True, exist_ok=True)
            partial = copy.with_suffix(".partial.npy")
            np.save(partial, to_pixels(resize(picture, self._side)))
            partial.replace(copy)
        return to_picture(np.load(copy))

    def _copy_of(self, file: Traversable) -> Path:
        """Where the copy is kept. It is named for the file's content, so that a changed image is decoded again."""
        if str(file) not in self._copies:
            digest = hashlib.sha256(file.read_bytes()).hexdigest()
            self._copies[str(file)] = self._folder / f"{digest[:32]}-{self._side}.npy"
        return self._copies[str(file)]
