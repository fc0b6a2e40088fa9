"""Files that are whole or absent, even after a power cut."""

import os
import uuid
from pathlib import Path


def move(source: Path, target: Path) -> None:
    """Give a synced file its final name."""
    _make_folder(target.parent)
    source.replace(target)
    _sync_folder(target.parent)


def write(target: Path, content: bytes) -> None:
    _make_folder(target.parent)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        move(partial, target)
    finally:
        partial.unlink(missing_ok=True)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync_folder(folder.parent)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
