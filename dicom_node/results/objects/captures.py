"""Heat maps as Secondary Captures: one for each image that has any, in one series."""

from collections.abc import Iterator

from pydicom.uid import SecondaryCaptureImageStorage

from dicom_node.results.kinds import ObjectKind
from dicom_node.results.objects import items
from dicom_node.results.objects.common import ResultObject, assemble
from dicom_node.results.presentation.drawing import drawn
from dicom_node.results.presentation.wording import NOTICE, method
from dicom_node.results.report import Report


def captures(report: Report) -> Iterator[ResultObject]:
    for number, image in enumerate((image for image in report.images if image.maps), start=1):
        sheet = drawn(report.algorithm, image)
        frames = sorted({one.frame for one in image.maps if one.frame})
        yield assemble(
            ObjectKind.HEAT_MAP,
            SecondaryCaptureImageStorage,
            report.source,
            report.algorithms,
            f"AI {report.algorithm.task}: heat map (unverified)",
            report.stamp,
            InstanceNumber=number,
            Modality="OT",
            ConversionType="WSD",
            ImageType=["DERIVED", "SECONDARY"],
            DerivationDescription=" ".join([NOTICE, *method(report)])[:1024],
            SourceImageSequence=[items.instance(image.reference, frames or None)],
            PatientOrientation="",
            Laterality="",
            Rows=sheet.height,
            Columns=sheet.width,
            SamplesPerPixel=3,
            PhotometricInterpretation="RGB",
            PlanarConfiguration=0,
            BitsAllocated=8,
            BitsStored=8,
            HighBit=7,
            PixelRepresentation=0,
            PixelData=sheet.tobytes(),
        )
