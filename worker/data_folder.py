"""The data folder. Every file in it is named by a SHA-256, so no value from a sender becomes part of a path."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from models import backbones
from models.bundles import MANIFEST, WEIGHTS, Bundle, open_bundle
from models.errors import ModelError
from models.manifest import Backbone
from worker import durable
from worker.errors import SettingsError


@dataclass(frozen=True)
class DataFolder:
    root: Path
    pulled: Path | None = None
    """What `wetread models pull` made. With it, nothing is downloaded."""

    def create(self) -> None:
        """A root that was made for us may be open to others, so each part is private by itself."""
        for name in ("", "incoming", "pending", "reports", "results", "settings", "spool"):
            (self.root / name).mkdir(mode=0o700, parents=True, exist_ok=True)

    def existing(self) -> Self:
        """With the wrong folder, a command would record removals and losses that never happened."""
        if not (self.root / "bundles").is_dir():
            raise SettingsError(f"{self.root} is not the daemon's data folder: run this where that is mounted")
        self.create()
        return self

    @property
    def pending(self) -> Path:
        return self.root / "pending"

    @property
    def results(self) -> Path:
        """The default destination."""
        return self.root / "results"

    def instance(self, sha256: str) -> Path:
        return self.root / "spool" / sha256[:2] / f"{sha256}.dcm"

    def report(self, sha256: str) -> Path:
        return self.root / "reports" / sha256[:2] / f"{sha256}.dcm"

    def settings(self, sha256: str) -> Path:
        return self.root / "settings" / f"{sha256}.json"

    def backbone(self, sha256: str) -> Path:
        return self.root / "backbones" / f"{sha256}.safetensors"

    def bundle(self, digest: str) -> Bundle:
        bundle = open_bundle(self._bundle_folder(digest))
        if bundle.digest != digest:
            raise ModelError(f"{bundle.folder / MANIFEST} has been changed")
        return bundle

    def keep_bundle(self, bundle: Bundle) -> None:
        """Jobs run from this copy, which outlives an upgrade."""
        for name in (WEIGHTS, MANIFEST):
            if not (kept := self._bundle_folder(bundle.digest) / name).exists():
                durable.write(kept, (bundle.folder / name).read_bytes())

    def keep_backbone(self, backbone: Backbone) -> Path:
        if not (kept := self.backbone(backbone.sha256)).exists():
            durable.write(kept, self.find_backbone(backbone).read_bytes())
        return backbones.verified(backbone, kept)

    def find_backbone(self, backbone: Backbone) -> Path:
        if (kept := self.backbone(backbone.sha256)).exists():
            return backbones.verified(backbone, kept)
        if self.pulled and not (self.pulled / kept.name).exists():
            raise ModelError(f"{self.pulled} lacks {backbone.name}: run `wetread models pull` with these routes")
        return backbones.verified(backbone, self.pulled and self.pulled / kept.name)

    @contextmanager
    def incoming(self) -> Iterator[Path]:
        """A folder for this listener's uploads. Those that dead listeners left behind are removed."""
        parent = self.root / "incoming"
        with _locked(parent, fcntl.LOCK_EX) as parent_lock:
            for other in parent.iterdir():
                with suppress(BlockingIOError, FileNotFoundError), _locked(other, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    shutil.rmtree(other)
            with tempfile.TemporaryDirectory(dir=parent) as own, _locked(Path(own), fcntl.LOCK_EX):
                fcntl.flock(parent_lock, fcntl.LOCK_UN)
                yield Path(own)

    def _bundle_folder(self, digest: str) -> Path:
        return self.root / "bundles" / digest


@contextmanager
def _locked(folder: Path, mode: int) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, mode)
        yield descriptor
    finally:
        os.close(descriptor)
