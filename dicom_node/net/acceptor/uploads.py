"""An object on its way in: hashed as it is written, and never allowed to fill the disk."""

import hashlib
import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO


class Upload:
    """A write that fails is remembered, so that the sender can be told once it has finished."""

    def __init__(self, folder: Path, max_bytes: int, reserve_bytes: int) -> None:
        self.path = folder / uuid.uuid4().hex
        self.size = 0
        self.refusal: str | None = None
        self._max_bytes = max_bytes
        self._reserve_bytes = reserve_bytes
        self._hash = hashlib.sha256()
        self._stream: BinaryIO | None = None

    def write(self, chunk: bytes) -> None:
        self.size += len(chunk)
        if self.refusal is None:
            try:
                self._append(chunk)
            except OSError as error:
                self._refuse(f"cannot write: {error.strerror}")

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
        self.path.unlink(missing_ok=True)

    def _append(self, chunk: bytes) -> None:
        if self.size > self._max_bytes:
            self._refuse("the object is larger than the limit")
        elif shutil.disk_usage(self.path.parent).free - len(chunk) < self._reserve_bytes:
            self._refuse("too little free disk space")
        else:
            self._stream = self._stream or self.path.open("xb")
            self._stream.write(chunk)
            self._hash.update(chunk)

    def _refuse(self, reason: str) -> None:
        self.refusal = reason
        self.close()
