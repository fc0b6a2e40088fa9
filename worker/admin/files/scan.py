"""Scanning files and exported folders, and sorting their objects into studies."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dicom_node.dataset.header import Header
from dicom_node.dataset.rejections import read_note
from dicom_node.errors import IndexFileError, NotDicomError, UnreadableError
from models import progress
from worker.errors import NotFoundError

log = logging.getLogger(__name__)


@dataclass
class FileScan:
    """The DICOM files under some paths, by study and patient."""

    studies: dict[object, dict[object, Path]] = field(default_factory=lambda: defaultdict(dict))
    """For each study and patient, the file of each pair of series and SOP Instance UID."""
    problems: list[str] = field(default_factory=list)
    """A line for each file that is too damaged to place."""
    _rejected: set[tuple[str, str]] = field(default_factory=set)

    @classmethod
    def of(cls, paths: Iterable[Path]) -> "FileScan":
        """Scan files and folders. Only headers and rejection notes are read."""
        scan = cls()
        for path, header in progress.tracked(headers_in(paths), "Reading headers"):
            if isinstance(header, str):
                scan.problems.append(f"{path}: {header}")
                continue
            study = scan.studies[header.study_uid, header.patient]
            image = header.text("SeriesInstanceUID"), header.sop_instance_uid
            if study.get(image, path) != path:
                log.warning("%s is read in place of %s, which has the same SOP Instance UID", path, study[image])
            study[image] = path
            if note := read_note(header, path):
                scan._rejected |= {(header.study_uid, uid) for uid in note.instances}
        return scan

    def withdraws(self, header: Header) -> bool:
        """Whether a rejection note among the files names this object."""
        return (header.study_uid, header.sop_instance_uid) in self._rejected


def require(paths: Sequence[Path]) -> Sequence[Path]:
    """The paths, if all of them exist."""
    for path in paths:
        if not path.exists():
            raise NotFoundError(f"there is no file or folder {path}")
    return paths


def headers_in(paths: Iterable[Path], named: bool = True) -> Iterator[tuple[Path, Header | str]]:
    """Each file with its header, or with the reason why it has none. A DICOMDIR stands for its folder.

    A file that is not DICOM is a problem only if the user `named` it. A folder may hold other things, such as a viewer.
    """
    for path in paths:
        if path.is_dir():
            yield from headers_in((file for file in sorted(path.rglob("*")) if file.is_file()), named=False)
            continue
        try:
            yield path, Header.read(path)
        except (UnreadableError, OSError) as error:
            if named and isinstance(error, IndexFileError):
                yield from headers_in([path.parent])
            elif named or not isinstance(error, NotDicomError):
                yield path, str(error)
