"""A film's regions as a Grayscale Softcopy Presentation State (PS3.3 A.33.1), for viewers that draw no SR."""

from collections.abc import Iterator, Sequence

import numpy as np
from pydicom import Dataset

from dicom_node.dataset.encoding import fill
from dicom_node.dataset.header import Header, printable
from dicom_node.results.kinds import ObjectKind
from dicom_node.results.objects import templates
from dicom_node.results.objects.coded_sr.coordinates import closed
from dicom_node.results.objects.common import ResultObject, blank_object, finish, local_time
from dicom_node.results.objects.presentation_state.display import as_stored, is_greyscale
from dicom_node.results.objects.templates import PLACEHOLDER_TEXT, template
from dicom_node.results.presentation.findings import by_urgency, most_urgent_first, short_name, sided_name
from dicom_node.results.presentation.images import listed
from dicom_node.results.presentation.wording import series_description
from dicom_node.results.report import Algorithm, ImageResult, Report

_LAYER = "AI"


def presentation_states(report: Report) -> Iterator[ResultObject]:
    """A presentation state for each flagged greyscale image, all in one series.

    It copies its image's windows and tables, which a result document does not keep. So it cannot be made from one.
    """
    flagged = [image for image in report.images if any(finding.flagged for finding in image.findings)]
    films = [image for image in most_urgent_first(flagged) if is_greyscale(Header(image.header.dataset))]
    day, time = local_time(report.source, report.stamp).strftime("%Y%m%d %H%M%S").split()
    for number, image in enumerate(films, start=1):
        state = fill(
            _state(*report.algorithms),
            Laterality="",  # Unknown. Validators ask for it where no body part is stated.
            PresentationCreationDate=day,
            PresentationCreationTime=time,
            ReferencedSeriesSequence=[_series_of(image)],
            **as_stored(image.header),
        )
        _annotate(state.GraphicAnnotationSequence[0], image)
        description = series_description(report, "outlines")
        yield finish(state, ObjectKind.PRESENTATION_STATE, description, report.source, report.stamp, number)


def _series_of(image: ImageResult) -> Dataset:
    reference = image.reference
    return fill(
        Dataset(), SeriesInstanceUID=reference.series_uid, ReferencedImageSequence=[templates.sop_reference(reference)]
    )


def _annotate(annotation: Dataset, image: ImageResult) -> None:
    """Fills in a heading that names every flag, and a labelled outline for each region (PS3.3 C.10.5)."""
    flagged = [finding for finding in by_urgency(image.findings) if finding.flagged]
    names = [short_name(one.label) + ("" if one.regions else " (not outlined)") for one in flagged]
    heading = fill(annotation.TextObjectSequence[0], UnformattedTextValue=f"UNVERIFIED AI: {listed(names, 6)}"[:1024])
    regions = [(sided_name(finding), rectangle) for finding in flagged for rectangle in finding.regions]
    fill(
        annotation,
        ReferencedImageSequence=[templates.sop_reference(image.reference)],
        TextObjectSequence=[heading, *(_label(name, rectangle) for name, rectangle in regions)],
        GraphicObjectSequence=[fill(_outline(), GraphicData=closed(rectangle)) for _, rectangle in regions] or None,
    )


def _label(name: str, rectangle: Sequence[int]) -> Dataset:
    left, top, *_ = map(float, rectangle)
    return fill(_anchored_text(), UnformattedTextValue=printable(name)[:1024], AnchorPoint=[left, top])


@template
def _state(*algorithms: Algorithm) -> Dataset:
    """A presentation state with one layer, and one annotation that has only its heading."""
    import highdicom as hd

    image = fill(
        templates.placeholder_image(),
        Rows=1,
        Columns=1,
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
    )
    layer = hd.pr.GraphicLayer(_LAYER, 1, "Unverified AI output", hd.color.CIELabColor(91, -48, -14))  # Cyan.
    heading = hd.pr.TextObject(PLACEHOLDER_TEXT, "DISPLAY", bounding_box=(0.1, 0.0, 0.9, 0.08))
    return blank_object(
        hd.pr.GrayscaleSoftcopyPresentationState,
        algorithms,
        referenced_images=[image],
        manufacturer_model_name=PLACEHOLDER_TEXT,
        software_versions=PLACEHOLDER_TEXT,
        device_serial_number=algorithms[0].digest,
        content_label="UNVERIFIED_AI",
        content_description="Unverified machine output for research use only",
        graphic_layers=[layer],
        graphic_annotations=[hd.pr.GraphicAnnotation([image], layer, text_objects=[heading])],
    )


@template
def _outline() -> Dataset:
    import highdicom as hd

    return hd.pr.GraphicObject("POLYLINE", np.reshape(closed((0, 0, 1, 1)), (5, 2)), "PIXEL", is_filled=False)


@template
def _anchored_text() -> Dataset:
    import highdicom as hd

    return hd.pr.TextObject(PLACEHOLDER_TEXT, "PIXEL", anchor_point=(0, 0), anchor_point_visible=False)
