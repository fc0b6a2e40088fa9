"""Atomic changes to files: after a crash or a power cut, a file is either whole or not there."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path


def move(source: Path, target: Path) -> None:
    """Give a file that has been synced its final name."""
    _make_folder(target.parent)
    source.replace(target)
    _sync_folder(target.parent)


def write(target: Path, content: bytes) -> None:
    """Write a file atomically.

    All who write one name must write the same bytes. Then they can share a partial file, or finish the file of a writer
    that died.
    """
    _make_folder(target.parent)
    partial = _partial(target)
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as stream:  # noqa: PTH123
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        move(partial, target)
    except FileNotFoundError:
        if not target.exists():
            raise
    finally:
        partial.unlink(missing_ok=True)


def remove(paths: Iterable[Path]) -> None:
    """Delete files for good, with any partial copy of them."""
    changed = set()
    for path in paths:
        _partial(path).unlink(missing_ok=True)
        if path.exists():
            path.unlink()
            changed.add(path.parent)
    for folder in changed:
        _sync_folder(folder)


def try_writing(folder: Path) -> None:
    """Raise OSError unless a file can be written and synced in the folder. No file is left."""
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        file.write(b"?")
        os.fsync(file.fileno())


def _partial(target: Path) -> Path:
    return target.with_name(f".{target.name}.partial")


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
