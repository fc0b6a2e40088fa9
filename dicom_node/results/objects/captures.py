"""Heat maps as Secondary Capture images (PS3.3 A.8.1)."""

from collections.abc import Iterator

import numpy as np
from pydicom import Dataset

from dicom_node.dataset.encoding import fill
from dicom_node.results.kinds import ObjectKind
from dicom_node.results.objects.common import ResultObject, blank_object, finish
from dicom_node.results.objects.templates import PLACEHOLDER_UID, sop_reference, template
from dicom_node.results.presentation.drawing import drawn
from dicom_node.results.presentation.wording import NOTICE, method
from dicom_node.results.report import Algorithm, Report

_SHORT_TEXT = 1024
"""The most characters in a value of VR ST."""


def captures(report: Report) -> Iterator[ResultObject]:
    """A sheet of heat maps for each image that has any, all in one series."""
    description = f"AI {report.algorithm.task}: heat map (unverified)"
    mapped = [image for image in report.images if image.maps]
    for number, image in enumerate(mapped, start=1):
        sheet = drawn(report.algorithm, image)
        frames = sorted({heat_map.frame for heat_map in image.maps if heat_map.frame})
        capture = fill(
            _capture(*report.algorithms),
            DerivationDescription=" ".join([NOTICE, *method(report)])[:_SHORT_TEXT],
            SourceImageSequence=[sop_reference(image.reference, frames)],
            Rows=sheet.height,
            Columns=sheet.width,
            PixelData=sheet.tobytes(),
        )
        yield finish(capture, ObjectKind.HEAT_MAP, description, report.source, report.stamp, number)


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
    # highdicom demands an orientation, but a sheet of panels has neither that nor a side.
    capture.PatientOrientation = ""
    capture.Laterality = ""
    capture.ConversionType = "WSD"  # Made on a workstation.
    capture.ImageType = ["DERIVED", "SECONDARY"]
    del capture.DateOfSecondaryCapture, capture.TimeOfSecondaryCapture  # They would be those of the template.
    return capture
