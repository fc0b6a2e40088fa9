"""One of every kind of object that we write."""

from dataclasses import replace

import numpy as np
from pydicom import uid

from dicom_node.results.kinds import ObjectKind
from dicom_node.results.objects.captures import captures
from dicom_node.results.objects.coded_sr import coded_document
from dicom_node.results.objects.key_objects import key_images, rejection_note
from dicom_node.results.objects.presentation_state import presentation_states
from dicom_node.results.objects.text_sr import text_document
from dicom_node.results.presentation.drawing import thumbnail
from dicom_node.results.report import FrameEvent, HeatMap, ImageResult, Region, Report, Slide, Timeline, Track
from tests.support.films import chest, film, header_of
from tests.support.reports import ALGORITHM, findings


def every_kind_of_image():
    """The results of a film, a recording and a slide."""
    mass, picture = findings()[1], thumbnail(chest() / 4095)
    glow = HeatMap(mass, picture, np.eye(4, dtype=np.float32))
    effusion = replace(findings()[0], score=0.5, flagged=True, regions=[(46, 244, 184, 366), (276, 244, 414, 366)])
    maps = [glow, HeatMap(effusion, picture, None, outlines=[(0.1, 0.5, 0.4, 0.75), (0.6, 0.5, 0.9, 0.75)])]
    plain = ImageResult(header_of(film()), "done", None, [effusion, *findings()[1:]], maps=maps)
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
    yield from presentation_states(Report(ALGORITHM, [plain]))
    yield key_images(Report(ALGORITHM, [recording]))
    yield text_document(Report(ALGORITHM, [plain], classifier=ALGORITHM, draft="A possible mass."))
    yield text_document(Report(ALGORITHM, [ImageResult(plain.header, "declined", "it is blank")]))
    yield rejection_note(plain.header, "113037", "a test", [first.reference, next(captures(report)).reference])


def compressed_picture():
    """The bytes of a summary picture, in JPEG."""
    return next(captures(Report(ALGORITHM, every_kind_of_image()[:1]))).content
