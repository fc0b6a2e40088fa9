"""What every object that we make has: patient, study, series and equipment. And what every SR has."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache

from pydicom.uid import ExplicitVRLittleEndian

from dicom_node import MANUFACTURER
from dicom_node.dataset.cleaning import clean
from dicom_node.dataset.encoding import UTF_8, encoded, file_start, in_ascii
from dicom_node.dataset.header import Header
from dicom_node.results.kinds import SERIES_NUMBERS, ObjectKind
from dicom_node.results.objects import items
from dicom_node.results.report import Algorithm, Reference, Report, Stamp


@dataclass(frozen=True)
class ResultObject:
    kind: ObjectKind
    reference: Reference
    content: bytes


def assemble(
    kind: ObjectKind,
    sop_class: str,
    source: Header,
    algorithms: Sequence[Algorithm],
    description: str,
    stamp: Stamp,
    **own: object,
) -> ResultObject:
    """An object in the study of `source`: in the series of its kind."""
    series = (kind, *(algorithm.digest for algorithm in algorithms))
    reference = Reference(str(sop_class), stamp.uid(*series, own.get("InstanceNumber", 1)), stamp.uid(*series))
    day, time, offset = _local_time(source, stamp).strftime("%Y%m%d %H%M%S %z").split()
    common = {
        "SOPClassUID": sop_class,
        "SOPInstanceUID": reference.sop_instance_uid,
        "SeriesInstanceUID": reference.series_uid,
        "SeriesNumber": SERIES_NUMBERS[kind],
        "SeriesDescription": description[:64],
        "InstanceNumber": 1,
        **dict.fromkeys(("InstanceCreationDate", "SeriesDate", "ContentDate"), day),
        **dict.fromkeys(("InstanceCreationTime", "SeriesTime", "ContentTime"), time),
        "TimezoneOffsetFromUTC": offset,
        "Manufacturer": MANUFACTURER,
        "ManufacturerModelName": algorithms[0].name if algorithms else None,
        "SoftwareVersions": algorithms[0].software_version if algorithms else None,
        "ContributingEquipmentSequence": list(map(_equipment, algorithms)) or None,
    }
    inherited, ours = clean(source), common | own
    if inherited["SpecificCharacterSet"] != UTF_8:
        ours = {keyword: in_ascii(value) for keyword, value in ours.items()}
    start = file_start(sop_class, reference.sop_instance_uid, ExplicitVRLittleEndian)
    return ResultObject(kind, reference, start + encoded(**inherited | ours))


def _local_time(source: Header, stamp: Stamp) -> datetime:
    """In the source's time zone if it states one, since an object's offset also covers the study's date and time."""
    try:
        return stamp.created.astimezone(datetime.strptime(source.text("TimezoneOffsetFromUTC"), "%z").tzinfo)
    except ValueError:
        return stamp.created


def structured_report(
    report: Report, kind: ObjectKind, sop_class: str, description: str, tree: dict[str, object]
) -> ResultObject:
    source, earlier = report.source, report.replaces.get(kind)
    return assemble(
        kind,
        sop_class,
        source,
        report.algorithms,
        description,
        report.stamp,
        Modality="SR",
        CodingSchemeIdentificationSequence=[_PRIVATE_SCHEME],
        ReferencedPerformedProcedureStepSequence=[],
        PerformedProcedureCodeSequence=[],
        CompletionFlag="COMPLETE" if report.complete and not report.draft else "PARTIAL",
        VerificationFlag="UNVERIFIED",
        PreliminaryFlag="PRELIMINARY",
        CurrentRequestedProcedureEvidenceSequence=hierarchy(source, (image.reference for image in report.images)),
        PredecessorDocumentsSequence=hierarchy(source, earlier) if earlier else None,
        **tree,
    )


def hierarchy(source: Header, references: Iterable[Reference]) -> list[bytes]:
    by_series = defaultdict(list)
    for reference in dict.fromkeys(references):
        by_series[reference.series_uid].append(items.instance(reference))
    series = [encoded(SeriesInstanceUID=uid, ReferencedSOPSequence=listed) for uid, listed in by_series.items()]
    return [encoded(StudyInstanceUID=source.study_uid, ReferencedSeriesSequence=series)]


@cache
def _equipment(algorithm: Algorithm) -> bytes:
    return encoded(
        Manufacturer=MANUFACTURER,
        ManufacturerModelName=algorithm.name,
        SoftwareVersions=[algorithm.software_version, algorithm.digest],
        DeviceUID=algorithm.device_uid,
        PurposeOfReferenceCodeSequence=items.code(items.dcm("109102", "Processing Equipment")),
    )


_PRIVATE_SCHEME = encoded(CodingSchemeDesignator=items.PRIVATE_SCHEME, CodingSchemeName=MANUFACTURER)
