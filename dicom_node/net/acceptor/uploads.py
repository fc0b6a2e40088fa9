"""The file of an object that is arriving. It is hashed as it is written, and may never fill the disk."""

import hashlib
import os
import shutil
import uuid
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from dicom_node.dataset.files import parse_header
from dicom_node.dataset.header import Header
from dicom_node.errors import UnreadableError

_HEAD_BYTES = 2**18
"""How much of an object's start is searched for its Study Instance UID."""
_STUDY_UID = 0x0020000D


class Upload:
    """One object on its way into the incoming folder.

    A write that fails sets `refusal` and raises nothing, since the sender can be told only once it has finished.
    """

    def __init__(self, folder: Path, max_bytes: int, reserve_bytes: int) -> None:
        self.path = folder / uuid.uuid4().hex
        self.size = 0
        self.refusal: str | None = None
        self._max_bytes = max_bytes
        self._reserve_bytes = reserve_bytes
        self._hash = hashlib.sha256()
        self._stream: BinaryIO | None = None
        self._head = bytearray()
        self._searched_bytes = 0
        self._study_uid: str | None = None

    def write(self, chunk: bytes | memoryview) -> None:
        """Add the next bytes of the file. After a refusal they are only counted."""
        self.size += len(chunk)
        self._head += chunk[: _HEAD_BYTES - len(self._head)]
        if self.refusal is None:
            try:
                self._append(chunk)
            except OSError as error:
                self._refuse(f"cannot write: {error.strerror}")

    def study_uid(self) -> str | None:
        """The object's Study Instance UID, or None if the bytes so far do not show it. Any thread may ask."""
        head = bytes(self._head)
        if len(head) > self._searched_bytes and self._study_uid is None:
            header, self._searched_bytes = _header_of(head), len(head)
            self._study_uid = (header.study_uid or None) if header else None
        return self._study_uid

    def header_so_far(self) -> Header | None:
        """The header as far as the object's start shows it, to name an object that was refused. None if it cannot."""
        return _header_of(bytes(self._head))

    def finish(self) -> str:
        """Sync the bytes to disk and return their SHA-256."""
        if self._stream is not None:
            self._stream.flush()
            os.fsync(self._stream.fileno())
        return self._hash.hexdigest()

    def close(self) -> None:
        """Remove the file, unless it has been moved away."""
        with suppress(OSError):
            if self._stream is not None:
                self._stream.close()
        with suppress(OSError):  # Also if the disk has become read-only: the sender must still get its answer.
            self.path.unlink()

    def _append(self, chunk: bytes | memoryview) -> None:
        if self.size > self._max_bytes:
            self._refuse("the object is larger than the limit")
        elif shutil.disk_usage(self.path.parent).free - len(chunk) < self._reserve_bytes:
            self._refuse("too little free disk space")
        else:
            if self._stream is None:
                self._stream = self.path.open("xb")
            self._stream.write(chunk)
            self._hash.update(chunk)

    def _refuse(self, reason: str) -> None:
        self.refusal = reason
        self.close()


def _header_of(head: bytes) -> Header | None:
    with suppress(UnreadableError):
        dataset = parse_header(BytesIO(head))
        if max(dataset.keys(), default=0) > _STUDY_UID:  # Only a later element shows that the UID is whole.
            return Header(dataset)
    return None
