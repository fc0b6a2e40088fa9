"""Files and exported folders, sorted into studies."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from dicom_node.dataset.header import Header
from dicom_node.dataset.rejections import read_note
from dicom_node.errors import IndexFileError, NotDicomError, UnreadableError

log = logging.getLogger(__name__)


@dataclass
class FileScan:
    studies: dict[object, dict[object, Path]] = field(default_factory=lambda: defaultdict(dict))
    """For each study and patient, the file of each series and SOP Instance UID."""
    problems: list[str] = field(default_factory=list)
    _rejected: set[tuple[str, str]] = field(default_factory=set)

    @classmethod
    def of(cls, paths: Iterable[Path]) -> "FileScan":
        export = cls()
        for path, header in headers_in(paths):
            if isinstance(header, str):
                export.problems.append(f"{path}: {header}")
                continue
            study = export.studies[header.study_uid, header.patient]
            image = header.text("SeriesInstanceUID"), header.sop_instance_uid
            if (other := study.get(image, path)) != path:
                log.warning("%s is read in place of %s, which has the same SOP Instance UID", path, other)
            study[image] = path
            if note := read_note(header, path):
                export._rejected |= {(header.study_uid, uid) for uid in note.instances}
        return export

    def withdraws(self, header: Header) -> bool:
        return (header.study_uid, header.sop_instance_uid) in self._rejected


def headers_in(paths: Iterable[Path], named: bool = True) -> Iterator[tuple[Path, Header | str]]:
    """Each file's header, or why it has none. A folder may hold other things, such as a viewer, which are passed over.

    A DICOMDIR stands for its folder.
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
