"""Heat maps as Secondary Captures: one for each image that has any, in one series."""

from collections.abc import Iterator

from pydicom.uid import SecondaryCaptureImageStorage

from dicom_node.results import items
from dicom_node.results.document import Document, assemble, new_uid
from dicom_node.results.drawing import drawn
from dicom_node.results.kinds import Kind
from dicom_node.results.report import Report
from dicom_node.results.wording import NOTICE, method


def captures(report: Report) -> Iterator[Document]:
    series = new_uid()
    for number, image in enumerate((image for image in report.images if image.maps), start=1):
        sheet = drawn(report.algorithm, image)
        frames = sorted({one.frame for one in image.maps if one.frame})
        yield assemble(
            Kind.HEAT_MAP,
            SecondaryCaptureImageStorage,
            report.source,
            report.algorithms,
            f"AI {report.algorithm.task}: heat map (unverified)",
            SeriesInstanceUID=series,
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
