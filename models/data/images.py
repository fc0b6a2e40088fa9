"""Still images that are not DICOM."""

from importlib.resources.abc import Traversable

import numpy as np
from PIL import Image, ImageOps

from models.errors import ModelError
from models.inference.pictures.preprocessing import Picture


def load_image(file: Traversable, colour: bool = False) -> Picture:
    """Any image that Pillow opens, the way up that a viewer shows it."""
    try:
        with file.open("rb") as stream, Image.open(stream) as image:
            ImageOps.exif_transpose(image, in_place=True)
            if colour and Image.getmodebase(image.mode) == "L":
                raise ModelError(f"cannot read the image {file}: it is a grey image")
            samples = np.asarray(image if image.mode == "I;16" else image.convert("RGB" if colour else "L"))
    except (OSError, Image.DecompressionBombError) as error:
        raise ModelError(f"cannot read the image {file}: {error}") from error
    return samples.astype(np.float32) / np.float32(np.iinfo(samples.dtype).max)
