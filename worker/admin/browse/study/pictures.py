"""A study's pictures: which to show, with which regions, and their pixels as JPEG."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydicom import uid
from sqlalchemy import select
from sqlalchemy.orm import Session

from dicom_node.dataset.header import Header
from dicom_node.errors import UnreadableError, UnsupportedError
from dicom_node.imaging.pixels import decode
from dicom_node.results.kinds import ObjectKind
from dicom_node.results.presentation.findings import by_urgency, sided_name
from dicom_node.results.presentation.images import numbers_of
from dicom_node.results.report import ImageResult, Report
from worker.db import result_queries
from worker.db.tables import Instance, Result, Study
from worker.errors import ConflictError, NotFoundError
from worker.storage.local import DataFolder

MAX_SHOWN = 8
_MAX_SIDE = 2048
_MAX_FILE_BYTES = 256 << 20
_DECODING = threading.Semaphore(2)
"""A large film takes some hundred megabytes while it is decoded."""


@dataclass(frozen=True)
class MarkedRegion:
    """The place of a flagged finding: left, top, right and bottom, in pixels of the stored image."""

    name: str
    box: tuple[int, ...]


@dataclass(frozen=True)
class StudyPicture:
    """An image of the study, or a picture that a model drew of a slide, a recording or a pruned image."""

    sha256: str
    caption: str
    columns: int
    rows: int
    regions: list[MarkedRegion]


def pictures_of(
    session: Session, folder: DataFolder, study: Study, results: Sequence[tuple[Result, Report | None]]
) -> tuple[list[StudyPicture], int]:
    """The first few pictures, the flagged ones first, and the number of the study's stored objects.

    A region is drawn only on the very file that its result read, even if a newer version has arrived since.
    """
    read: dict[str, list[ImageResult]] = {}
    for result, report in results:
        for sha256 in result.job.inputs:
            read.setdefault(sha256, [])
        if report and len(report.images) == len(result.job.inputs):
            for sha256, image in zip(result.job.inputs, report.images, strict=True):
                read[sha256].append(image)
    of_study = select(Instance.sha256, Instance.sop_instance_uid, Instance.current).where(Instance.study_id == study.id)
    stored = session.execute(of_study.where(~Instance.pruned).order_by(Instance.id)).all()
    read_uids = {one.sop_instance_uid for one in stored if one.sha256 in read and not one.current}
    files = [
        one.sha256 for one in stored if one.sha256 in read or (one.current and one.sop_instance_uid not in read_uids)
    ]
    files.sort(key=lambda sha256: _rank(read.get(sha256, [])))
    inputs = [one for sha256 in files[:MAX_SHOWN] if (one := _of_input(folder, sha256, read.get(sha256, [])))]
    shown = {one.sha256 for one in inputs}
    drawn = [one for result, _ in results if not shown.issuperset(result.job.inputs) for one in _drawn(folder, result)]
    return [*drawn, *inputs][:MAX_SHOWN], len(files)


def path_of(session: Session, folder: DataFolder, study: Study, sha256: str) -> Path:
    """The file of one of the study's pictures. Raises NotFoundError for any other file."""
    if session.scalar(select(Instance.study_id).where(Instance.sha256 == sha256)) == study.id:
        return folder.instance(sha256)
    if any(sha256 in _drawn_files(result) for result in result_queries.of_study(session, study)):
        return folder.report(sha256)
    raise NotFoundError("this study has no such image")


def as_jpeg(path: Path) -> bytes:
    """A single-frame image as a viewer shows it, as JPEG."""
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise UnsupportedError("it is too large")
        with _DECODING:
            picture = Image.fromarray(np.rint(_decoded(path) * 255).astype(np.uint8))
    except FileNotFoundError:
        raise NotFoundError("this image is no longer stored") from None
    except (UnreadableError, UnsupportedError) as error:
        raise ConflictError(f"this image cannot be shown: {error}") from None
    picture.thumbnail((_MAX_SIDE, _MAX_SIDE))
    picture.save(stream := BytesIO(), "JPEG", quality=92)
    return stream.getvalue()


def _decoded(path: Path) -> NDArray[np.float32]:
    if not Header.read(path).text("PhotometricInterpretation").startswith("MONOCHROME"):
        with suppress(UnsupportedError), path.open("rb") as stream:  # It may be a grey film that was saved in colour.
            return decode(stream, colour=True).picture
    with path.open("rb") as stream:
        return decode(stream).picture


def _rank(images: list[ImageResult]) -> tuple[bool, bool]:
    flagged = any(finding.flagged for image in images for finding in image.findings)
    return not flagged, not any(image.status == "done" for image in images)


def _of_input(folder: DataFolder, sha256: str, images: list[ImageResult]) -> StudyPicture | None:
    if (header := _showable(folder.instance(sha256))) is None:
        return None
    own = [image for image in images if image.header.sop_instance_uid == header.sop_instance_uid]
    flagged = by_urgency(finding for image in own for finding in image.findings if finding.flagged)
    regions = [MarkedRegion(sided_name(finding), tuple(box)) for finding in flagged for box in finding.regions]
    parts = (header.text("Modality"), header.text("ViewPosition"), numbers_of(ImageResult(header, "done")))
    return _picture(sha256, ", ".join(filter(None, parts)) or "Image", header, regions)


def _drawn(folder: DataFolder, result: Result) -> Iterator[StudyPicture]:
    for sha256 in _drawn_files(result)[:MAX_SHOWN]:
        if header := _showable(folder.report(sha256)):
            yield _picture(sha256, f"The picture that {result.job.model} made", header, [])


def _drawn_files(result: Result) -> list[str]:
    return [
        entry["sha256"]
        for entry in result.objects
        if entry["kind"] == ObjectKind.HEAT_MAP and result.holds(entry["sop_class_uid"])
    ]


def _picture(sha256: str, caption: str, header: Header, regions: list[MarkedRegion]) -> StudyPicture:
    return StudyPicture(sha256, caption, int(header.text("Columns")), int(header.text("Rows")), regions)


def _showable(path: Path) -> Header | None:
    """The header of a file that is one image. None for a slide, a recording, or what is no image or is gone."""
    with suppress(UnreadableError, OSError):
        header = Header.read(path)
        video = header.dataset.file_meta.get("TransferSyntaxUID") in uid.MPEGTransferSyntaxes
        sized = header.text("Columns").isdecimal() and header.text("Rows").isdecimal()
        if sized and not video and header.text("NumberOfFrames").lstrip("0") in ("", "1"):
            return header
    return None
