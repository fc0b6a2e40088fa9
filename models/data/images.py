"""Reading image files that are not DICOM."""

from importlib.resources.abc import Traversable

import numpy as np
from PIL import Image, ImageOps

from models.errors import ModelError
from models.inference.pictures.preprocessing import Picture


def load_image(file: Traversable, colour: bool = False) -> Picture:
    """Read any image that Pillow opens. Its EXIF orientation is applied, as a viewer would."""
    try:
        with file.open("rb") as stream, Image.open(stream) as image:
            ImageOps.exif_transpose(image, in_place=True)
            if colour and Image.getmodebase(image.mode) == "L":
                raise ModelError(f"cannot read the image {file}: it is a grey image")
            mode = "RGB" if colour else "L"
            is_deep = image.mode == "I;16"  # Converting would clip it to 8 bits.
            samples = np.asarray(image if is_deep else image.convert(mode))
    except (OSError, Image.DecompressionBombError) as error:
        raise ModelError(f"cannot read the image {file}: {error}") from error
    return samples.astype(np.float32) / np.float32(np.iinfo(samples.dtype).max)
