"""Summary pictures as Secondary Capture images (PS3.3 A.8.1), compressed with JPEG (PS3.5 8.2.1)."""

from collections.abc import Iterator
from io import BytesIO

import numpy as np
from PIL.Image import Image
from pydicom import Dataset
from pydicom.encaps import encapsulate

from dicom_node.dataset.encoding import fill
from dicom_node.results.kinds import ObjectKind
from dicom_node.results.objects.common import ResultObject, blank_object, finish
from dicom_node.results.objects.templates import PLACEHOLDER_UID, sop_reference, template
from dicom_node.results.presentation.drawing import drawn, shown_maps
from dicom_node.results.presentation.findings import most_urgent_first
from dicom_node.results.presentation.wording import NOTICE, method, series_description
from dicom_node.results.recasting import COMPRESSED_SYNTAXES
from dicom_node.results.report import Algorithm, Report

_SHORT_TEXT = 1024
"""The most characters in a value of VR ST."""
_QUALITIES = (85, 70, 50, 25)
_MOST_BYTES = 400_000
"""A picture gets the first quality that keeps it under this size. Only a very noisy image needs a lower one."""


def captures(report: Report) -> Iterator[ResultObject]:
    """A summary picture for each image that has maps, all in one series. That of the most urgent finding is first."""
    description = series_description(report, "picture")
    mapped = most_urgent_first([image for image in report.images if image.maps])
    for number, image in enumerate(mapped, start=1):
        sheet = drawn(report, image)
        stream = _jpeg(sheet)
        frames = sorted({heat_map.frame for heat_map in shown_maps(image) if heat_map.frame})
        capture = fill(
            _capture(*report.algorithms),
            DerivationDescription=" ".join([NOTICE, *method(report)])[:_SHORT_TEXT],
            SourceImageSequence=[sop_reference(image.reference, frames)],
            Rows=sheet.height,
            Columns=sheet.width,
            LossyImageCompressionRatio=f"{3 * sheet.width * sheet.height / len(stream):.1f}",
            PixelData=encapsulate([stream]),
        )
        capture["PixelData"].is_undefined_length = True
        syntax = COMPRESSED_SYNTAXES[capture.SOPClassUID]
        yield finish(capture, ObjectKind.HEAT_MAP, description, report.source, report.stamp, number, syntax)


def _jpeg(sheet: Image) -> bytes:
    for quality in _QUALITIES:
        stream = BytesIO()
        sheet.save(stream, "JPEG", quality=quality, subsampling="4:2:2")
        if stream.tell() <= _MOST_BYTES:
            break
    return stream.getvalue()


@template
def _capture(*algorithms: Algorithm) -> Dataset:
    import highdicom as hd

    capture = blank_object(
        hd.sc.SCImage,
        algorithms,
        pixel_array=np.zeros((2, 2, 3), np.uint8),
        photometric_interpretation="RGB",
        bits_allocated=8,
        study_instance_uid=PLACEHOLDER_UID,
        coordinate_system="PATIENT",
        patient_orientation=("L", "F"),
    )
    # highdicom demands an orientation, but a picture with a legend has neither that nor a side.
    capture.PatientOrientation = ""
    capture.Laterality = ""
    capture.ConversionType = "WSD"  # Made on a workstation.
    capture.ImageType = ["DERIVED", "SECONDARY"]
    capture.PhotometricInterpretation = "YBR_FULL_422"
    capture.LossyImageCompression = "01"
    capture.LossyImageCompressionMethod = "ISO_10918_1"
    del capture.DateOfSecondaryCapture, capture.TimeOfSecondaryCapture  # They would be those of the template.
    return capture
