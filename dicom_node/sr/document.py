"""What the coded and the text SR share: patient, study, evidence, equipment and predecessor."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from io import BytesIO

import highdicom as hd
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import UID, generate_uid
from pydicom.valuerep import DA, TM

from dicom_node import MANUFACTURER
from dicom_node.cleaning import clean
from dicom_node.header import printable
from dicom_node.sr.report import Algorithm, Reference, Report

PRIVATE_SCHEME = "99WETREAD"
_PROCESSING_EQUIPMENT = Code("109102", "DCM", "Processing Equipment")
_DEVICE = hd.sr.CodedConcept("121007", "DCM", "Device")


@dataclass(frozen=True)
class Document:
    kind: str
    reference: Reference
    content: bytes


def device_uid(algorithm: Algorithm) -> str:
    """The same for one bundle everywhere, and new after retraining."""
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, algorithm.digest).int}"


def observer(algorithm: Algorithm) -> hd.sr.ObservationContext:
    device = hd.sr.DeviceObserverIdentifyingAttributes(
        uid=device_uid(algorithm), manufacturer_name=MANUFACTURER, model_name=algorithm.name
    )
    return hd.sr.ObservationContext(observer_device_context=hd.sr.ObserverContext(_DEVICE, device))


def section(heading: Code, name: Code, lines: Iterable[str]) -> hd.sr.ContainerContentItem:
    """A container of text items. A control character in one would make readers reject the whole document."""
    contains = hd.sr.RelationshipTypeValues.CONTAINS
    container = hd.sr.ContainerContentItem(heading, is_content_continuous=False, relationship_type=contains)
    container.ContentSequence = hd.sr.ContentSequence(
        [hd.sr.TextContentItem(name, printable(line), contains) for line in lines]
    )
    return container


def assemble(
    report: Report, root: Dataset, kind: str, sop_class: UID, series_number: int, description: str
) -> Document:
    algorithm = report.algorithm
    sources = [clean(image.header) for image in report.images]
    # highdicom has no class for Basic Text SR. All three that we write have the modules of this one.
    document = hd.sr.Comprehensive3DSR(
        evidence=sources,
        content=root,
        series_instance_uid=generate_uid(None),
        series_number=series_number,
        sop_instance_uid=generate_uid(None),
        instance_number=1,
        manufacturer=MANUFACTURER,
        manufacturer_model_name=algorithm.name,
        software_versions=algorithm.software_version,
        series_description=description[:64],
        is_complete=report.complete and not report.draft,
        record_evidence=False,
        specific_character_set="ISO_IR 192",
        coding_schemes=[hd.coding_schemes.CodingSchemeIdentificationItem(PRIVATE_SCHEME, name="wetread")],
    )
    document.SOPClassUID = document.file_meta.MediaStorageSOPClassUID = sop_class
    document.ContributingEquipmentSequence = list(map(_equipment, report.algorithms))
    now = datetime.now()
    document.SeriesDate, document.SeriesTime = DA(now.date()), TM(now.time())
    study_uid = sources[0].StudyInstanceUID
    document.CurrentRequestedProcedureEvidenceSequence = _hierarchy(
        study_uid, (image.reference for image in report.images)
    )
    if report.replaces:
        document.PredecessorDocumentsSequence = _hierarchy(study_uid, report.replaces)
    buffer = BytesIO()
    document.save_as(buffer, enforce_file_format=True)
    reference = Reference(str(sop_class), str(document.SOPInstanceUID), str(document.SeriesInstanceUID))
    return Document(kind, reference, buffer.getvalue())


def _equipment(algorithm: Algorithm) -> hd.ContributingEquipment:
    equipment = hd.ContributingEquipment(
        MANUFACTURER,
        _PROCESSING_EQUIPMENT,
        manufacturer_model_name=algorithm.name,
        software_versions=[algorithm.software_version, algorithm.digest],
    )
    equipment.DeviceUID = device_uid(algorithm)
    return equipment


def _hierarchy(study_uid: str, references: Iterable[Reference]) -> list[Dataset]:
    series: dict[str, Dataset] = {}
    for reference in references:
        if reference.series_uid not in series:
            series[reference.series_uid] = _item(SeriesInstanceUID=reference.series_uid, ReferencedSOPSequence=[])
        series[reference.series_uid].ReferencedSOPSequence.append(
            _item(ReferencedSOPClassUID=reference.sop_class_uid, ReferencedSOPInstanceUID=reference.sop_instance_uid)
        )
    return [_item(StudyInstanceUID=study_uid, ReferencedSeriesSequence=list(series.values()))]


def _item(**elements: object) -> Dataset:
    item = Dataset()
    item.update(elements)  # type: ignore[arg-type]
    return item
