"""What every object of a result has: its patient, study, series and equipment. And what every SR has besides."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydicom import Dataset
from pydicom.uid import ExplicitVRLittleEndian

from dicom_node import MANUFACTURER
from dicom_node.dataset.cleaning import clean
from dicom_node.dataset.encoding import UTF_8, encoded, file_start, fill, keep_to_ascii, to_bytes
from dicom_node.dataset.header import Header
from dicom_node.results.kinds import SERIES_NUMBERS, ObjectKind
from dicom_node.results.objects import templates
from dicom_node.results.objects.templates import LONG_STRING, PLACEHOLDER_UID, PRIVATE_SCHEME
from dicom_node.results.report import Algorithm, Reference, Report, Stamp


@dataclass(frozen=True)
class ResultObject:
    """One finished DICOM object of a result."""

    kind: ObjectKind
    reference: Reference
    content: bytes
    """The whole file, in Explicit VR Little Endian. A picture's pixels are compressed."""


def blank_object(object_class: Callable[..., Dataset], algorithms: Sequence[Algorithm], **arguments: Any) -> Dataset:
    """An object of one of highdicom's classes that names its equipment, but no patient or study. For a template.

    Each model is an item of the Contributing Equipment Sequence (PS3.3 C.12.1), and nothing else is.
    """
    blank = object_class(
        series_instance_uid=PLACEHOLDER_UID,
        sop_instance_uid=PLACEHOLDER_UID,
        series_number=1,
        instance_number=1,
        manufacturer=MANUFACTURER,
        **arguments,
    )
    del blank.ContributingEquipmentSequence  # highdicom lists itself.
    if algorithms:
        blank.ManufacturerModelName = algorithms[0].name[:LONG_STRING]
        blank.SoftwareVersions = algorithms[0].software_version
        blank.ContributingEquipmentSequence = [_equipment(algorithm) for algorithm in algorithms]
    return blank


def blank_sr(sr_class: Callable[..., Dataset], algorithms: Sequence[Algorithm], root: Dataset) -> Dataset:
    """A `blank_object` that is an SR with this content tree. It is marked UNVERIFIED and PRELIMINARY."""
    from highdicom.coding_schemes import CodingSchemeIdentificationItem

    return blank_object(
        sr_class,
        algorithms,
        evidence=[templates.placeholder_image()],
        content=templates.separated(root),
        is_verified=False,
        is_final=False,
        coding_schemes=[CodingSchemeIdentificationItem(PRIVATE_SCHEME, name=MANUFACTURER)],
    )


def finish(
    dataset: Dataset,
    kind: ObjectKind,
    description: str,
    source: Header,
    stamp: Stamp,
    number: int = 1,
    syntax: str = ExplicitVRLittleEndian,
) -> ResultObject:
    """Files a filled-in template under the patient and study of `source`, and writes it.

    The objects of one kind form a series. `number` is this one's Instance Number, and `description` names the series.
    """
    reference = Reference(str(dataset.SOPClassUID), stamp.uid(kind, number), stamp.uid(kind))
    day, time, offset = local_time(source, stamp).strftime("%Y%m%d %H%M%S %z").split()
    fill(
        dataset,
        SOPInstanceUID=reference.sop_instance_uid,
        InstanceNumber=number,
        SeriesInstanceUID=reference.series_uid,
        SeriesNumber=SERIES_NUMBERS[kind],
        SeriesDescription=description[:LONG_STRING],
        **dict.fromkeys(("InstanceCreationDate", "SeriesDate", "ContentDate"), day),
        **dict.fromkeys(("InstanceCreationTime", "SeriesTime", "ContentTime"), time),
        TimezoneOffsetFromUTC=offset,
    )
    inherited = clean(source)
    declared = inherited.pop("SpecificCharacterSet")
    if declared != UTF_8:
        keep_to_ascii(dataset)
    fill(dataset, **inherited)
    start = file_start(reference.sop_class_uid, reference.sop_instance_uid, syntax)
    # The declaration is the first element. It stays out of the data set, or pydicom would recode the text to obey it.
    return ResultObject(kind, reference, start + encoded(SpecificCharacterSet=declared) + to_bytes(dataset))


def finish_sr(dataset: Dataset, kind: ObjectKind, description: str, report: Report) -> ResultObject:
    """`finish` for an SR, which also says if it is complete, what was read, and what it replaces (PS3.3 C.17.2)."""
    source = report.source
    fill(
        dataset,
        CompletionFlag="COMPLETE" if report.complete and not report.draft else "PARTIAL",
        CurrentRequestedProcedureEvidenceSequence=hierarchy(source, (image.reference for image in report.images)),
    )
    if earlier := report.replaces.get(kind):
        fill(dataset, PredecessorDocumentsSequence=hierarchy(source, earlier))
    return finish(dataset, kind, description, source, report.stamp)


def hierarchy(source: Header, references: Iterable[Reference]) -> list[Dataset]:
    """References to objects in the study of `source`, grouped by series (PS3.3 C.17.2.1).

    highdicom's own would leave out the second of two images that have one UID in two series.
    """
    by_series = defaultdict(list)
    for reference in dict.fromkeys(references):
        by_series[reference.series_uid].append(templates.sop_reference(reference))
    series = [fill(Dataset(), SeriesInstanceUID=uid, ReferencedSOPSequence=items) for uid, items in by_series.items()]
    return [fill(Dataset(), StudyInstanceUID=source.study_uid, ReferencedSeriesSequence=series)]


def local_time(source: Header, stamp: Stamp) -> datetime:
    """The stamp's time, in the source's time zone if it states one.

    An object has one offset from UTC, which also applies to the study's date and time that it inherits.
    """
    try:
        return stamp.created.astimezone(datetime.strptime(source.text("TimezoneOffsetFromUTC"), "%z").tzinfo)
    except ValueError:
        return stamp.created


def _equipment(algorithm: Algorithm) -> Dataset:
    import highdicom as hd

    equipment = hd.ContributingEquipment(
        MANUFACTURER,
        templates.code(templates.dcm("109102", "Processing Equipment")),
        manufacturer_model_name=algorithm.name[:LONG_STRING],
        software_versions=[algorithm.software_version, algorithm.digest],
    )
    equipment.DeviceUID = algorithm.device_uid
    return equipment
