"""One of every kind of object that we write."""

from dataclasses import replace
from io import BytesIO

import numpy as np
from PIL import Image
from pydicom import dcmread, uid

from dicom_node.results.kinds import ObjectKind
from dicom_node.results.objects.captures import captures
from dicom_node.results.objects.coded_sr import coded_document
from dicom_node.results.objects.key_objects import key_images, rejection_note
from dicom_node.results.objects.text_sr import text_document
from dicom_node.results.presentation.drawing import thumbnail
from dicom_node.results.report import FrameEvent, HeatMap, ImageResult, Region, Report, Slide, Timeline, Track
from tests.support.films import chest, compressed, encoded, film, header_of
from tests.support.reports import ALGORITHM, findings


def every_kind_of_image():
    """The results of a film, a recording and a slide."""
    mass, picture = findings()[1], thumbnail(chest() / 4095)
    glow = HeatMap(mass, picture, np.eye(4, dtype=np.float32))
    plain = ImageResult(header_of(film()), "done", None, findings(), maps=[glow])
    timeline = Timeline(9, 9, {}, 0, [Track("mass", 2, 1, [FrameEvent(2, 3, 3, 2, 0.9, None)])])
    video = header_of(film(SOPClassUID=uid.VideoEndoscopicImageStorage))
    recording = ImageResult(video, "done", None, [mass], timeline=timeline, maps=[replace(glow, frame=3)])
    regions = Slide(1, 4, 3, 1, 1, [Region(1, 0.9, [(0, 0), (0, 1), (1, 1), (1, 0)])], True)
    tiles = HeatMap(
        mass, picture, np.array([[0.9, -1], [0.1, np.nan]]), flagged=np.array([[True, False], [False, False]])
    )
    slide = ImageResult(header_of(film(FrameOfReferenceUID="1.2.3")), "done", None, [mass], regions, maps=[tiles])
    return plain, recording, slide


def every_kind():
    plain, recording, slide = every_kind_of_image()
    first = text_document(Report(ALGORITHM, [plain]))
    for image in (plain, recording, slide):
        report = Report(ALGORITHM, [image], {ObjectKind.TEXT: [first.reference]})
        yield from (text_document(report), coded_document(report), *captures(report))
    yield key_images(Report(ALGORITHM, [recording]))
    yield text_document(Report(ALGORITHM, [plain], classifier=ALGORITHM, draft="A possible mass."))
    yield text_document(Report(ALGORITHM, [ImageResult(plain.header, "declined", "it is blank")]))
    yield rejection_note(plain.header, "113037", "a test", [first.reference, next(captures(report)).reference])


def compressed_picture():
    """The bytes of a summary picture, in JPEG."""
    picture, jpeg = dcmread(BytesIO(next(captures(Report(ALGORITHM, every_kind_of_image()[:1]))).content)), BytesIO()
    Image.fromarray(picture.pixel_array).save(jpeg, "JPEG", subsampling="4:2:2")
    picture.PhotometricInterpretation = "YBR_FULL_422"
    return encoded(compressed(picture, uid.JPEGBaseline8Bit, jpeg.getvalue()))
