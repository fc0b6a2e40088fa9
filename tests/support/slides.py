"""Whole slides and microscope pictures as DICOM, made from any picture."""

import json
import math
import subprocess
from itertools import product

import imagecodecs
import numpy as np
from PIL import Image
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import encapsulate

from tests.support.films import film
from tests.support.needs import program

ORIGIN = (20.0, 40.0)
ENCODERS = {
    uid.JPEGBaseline8Bit: ("YBR_FULL_422", lambda tile: imagecodecs.jpeg8_encode(tile, level=95)),
    uid.JPEG2000Lossless: ("RGB", lambda tile: imagecodecs.jpeg2k_encode(tile, codecformat="j2k", mct=False)),
}


def item(**elements):
    dataset = Dataset()
    dataset.update(elements)
    return dataset


def micrograph(pixels, **tags):
    usual = {"SOPClassUID": uid.VLMicroscopicImageStorage, "Modality": "GM", "BodyPartExamined": "COLON"}
    return film(pixels, 8, "RGB", **usual | tags)


def same_slide(**tags):
    """What all instances of one slide share."""
    keywords = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
    return {keyword: uid.generate_uid() for keyword in keywords} | {"ContainerIdentifier": "S1-A"} | tags


def instance(frames, shape, microns, tile, syntax, places=None, **tags):
    """`frames` are encoded. With `places` it is sparse. X falls down the picture, and Y across it."""
    usual = {
        "SOPClassUID": uid.VLWholeSlideMicroscopyImageStorage,
        "Modality": "SM",
        "ImageType": ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"],
        "TotalPixelMatrixRows": shape[0],
        "TotalPixelMatrixColumns": shape[1],
        "TotalPixelMatrixOriginSequence": [
            item(XOffsetInSlideCoordinateSystem=ORIGIN[0], YOffsetInSlideCoordinateSystem=ORIGIN[1])
        ],
        "ImageOrientationSlide": [0, -1, 0, -1, 0, 0],
        "SharedFunctionalGroupsSequence": [
            item(PixelMeasuresSequence=[item(PixelSpacing=[f"{microns / 1000:.9f}"] * 2)])
        ],
        "DimensionOrganizationType": "TILED_SPARSE" if places else "TILED_FULL",
    }
    dataset = micrograph(np.zeros((*tile, 3), np.uint8), **usual | tags)
    dataset.NumberOfFrames = len(frames)
    if places:
        dataset.PerFrameFunctionalGroupsSequence = [
            item(
                PlanePositionSlideSequence=[
                    item(RowPositionInTotalImagePixelMatrix=top + 1, ColumnPositionInTotalImagePixelMatrix=left + 1)
                ]
            )
            for top, left in places
        ]
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.PixelData = encapsulate(frames) if syntax in ENCODERS else b"".join(frames)
    if syntax in ENCODERS:
        dataset.PhotometricInterpretation = ENCODERS[syntax][0]
        dataset["PixelData"].is_undefined_length = True
    return dataset


def level(picture, microns, tile=(96, 128), syntax=uid.ExplicitVRLittleEndian, sparse=False, parts=1, **tags):
    """The instances of one level. A sparse one leaves out its white tiles, and has the rest in reverse order."""
    places = list(product(range(0, picture.shape[0], tile[0]), range(0, picture.shape[1], tile[1])))
    padded = np.pad(picture, ((0, tile[0]), (0, tile[1]), (0, 0)), constant_values=255)
    tiles = {(y, x): np.ascontiguousarray(padded[y : y + tile[0], x : x + tile[1]]) for y, x in places}
    if sparse:
        places = [place for place in reversed(places) if tiles[place].min() < 255]
    encode = ENCODERS[syntax][1] if syntax in ENCODERS else np.ndarray.tobytes
    tags, size = same_slide(**tags), math.ceil(len(places) / parts)
    if parts > 1:
        tags |= {"ConcatenationUID": uid.generate_uid(), "InConcatenationTotalNumber": parts}
    instances = []
    for start in range(0, len(places), size):
        own = places[start : start + size]
        offset = (
            {"ConcatenationFrameOffsetNumber": start, "InConcatenationNumber": len(instances) + 1} if parts > 1 else {}
        )
        frames = [bytes(encode(tiles[place])) for place in own]
        instances.append(instance(frames, picture.shape, microns, tile, syntax, sparse and own, **tags, **offset))
    return instances


def converted(picture, microns, folder, *options):
    """The pyramid that Orthanc's converter makes of a square picture, in the order of its files."""
    Image.fromarray(picture).save(folder / "slide.png")
    (folder / "tags.json").write_text(json.dumps({"BodyPartExamined": "COLON"}))
    side = len(picture) * microns / 1000
    command = [program("OrthancWSIDicomizer", "orthanc-wsi"), "slide.png", "--folder=.", "--dataset=tags.json"]
    geometry = [
        "--pyramid=1",
        "--tile-width=256",
        "--tile-height=256",
        f"--imaged-width={side}",
        f"--imaged-height={side}",
    ]
    subprocess.run([*command, *geometry, *options], cwd=folder, check=True, capture_output=True)
    return [dcmread(path) for path in sorted(folder.glob("wsi-*.dcm"))]
