"""The data folder. Every file in it is named by a SHA-256, so no value from a sender becomes part of a path."""

import fcntl
import hashlib
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from models.bundle import backbones
from models.bundle.folders import MANIFEST, WEIGHTS, Bundle, find_bundle, open_bundle
from models.bundle.manifest import Backbone
from models.errors import ModelError
from worker.errors import SettingsError
from worker.storage import atomic


@dataclass(frozen=True)
class DataFolder:
    root: Path
    pulled: Path | None = None
    """What `wetread models pull` made. With it, nothing is downloaded."""

    def create(self) -> None:
        """A root that was made for us may be open to others, so each part is private by itself."""
        for name in ("", "incoming", "locks", "pending", "reports", "results", "settings", "spool"):
            (self.root / name).mkdir(mode=0o700, parents=True, exist_ok=True)

    def existing(self) -> Self:
        """With the wrong folder, a command would record removals and losses that never happened."""
        if not (self.root / "bundles").is_dir():
            raise SettingsError(f"{self.root} is not the daemon's data folder: run this where that is mounted")
        self.create()
        return self

    @property
    def ledger_id(self) -> Path:
        """The file that says which ledger the folder belongs to."""
        return self.root / "ledger-id"

    @property
    def pending(self) -> Path:
        return self.root / "pending"

    @property
    def results(self) -> Path:
        """The default destination."""
        return self.root / "results"

    def instance(self, sha256: str) -> Path:
        return self.root / "spool" / sha256[:2] / f"{sha256}.dcm"

    def inputs(self) -> Iterator[Path]:
        return self.root.glob("spool/*/*.dcm")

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
                atomic.write(kept, (bundle.folder / name).read_bytes())

    def keep_backbone(self, backbone: Backbone) -> Path:
        if not (kept := self.backbone(backbone.sha256)).exists():
            atomic.write(kept, self.find_backbone(backbone).read_bytes())
        return backbones.verified(backbone, kept)

    def find_backbone(self, backbone: Backbone) -> Path:
        if (kept := self.backbone(backbone.sha256)).exists():
            return backbones.verified(backbone, kept)
        if self.pulled and not (self.pulled / kept.name).exists():
            raise ModelError(f"{self.pulled} lacks {backbone.name}: run `wetread models pull` with these routes")
        return backbones.verified(backbone, self.pulled and self.pulled / kept.name)

    def routed_bundle(self, model: str) -> Bundle:
        """The bundle that a route's `model` names. If that has been deleted, the copy from when it was last there."""
        try:
            return find_bundle(model)
        except ModelError:
            if not (note := self._route_note(model)).exists():
                raise
            return self.bundle(note.read_text())

    def keep_routed_bundle(self, model: str) -> None:
        self.keep_bundle(bundle := self.routed_bundle(model))
        atomic.write(self._route_note(model), bundle.digest.encode())

    def try_writing(self) -> None:
        """Raises OSError unless a file can be written and synced wherever intake and workers put one."""
        for name in ("incoming", "pending", "reports", "spool"):
            atomic.try_writing(self.root / name)

    @contextmanager
    def incoming(self) -> Iterator[Path]:
        """A folder for this listener's uploads. Those that dead listeners left behind are removed.

        A folder exists only while the lock of the same name is held, or once its holder has died.
        """
        parent, locks = self.root / "incoming", self.root / "locks"
        for other in parent.iterdir():
            with suppress(BlockingIOError, FileNotFoundError), _locked(locks / other.name):
                shutil.rmtree(other, ignore_errors=True)
        own = parent / uuid.uuid4().hex
        with _locked(locks / own.name):
            own.mkdir(mode=0o700)
            try:
                yield own
            finally:
                shutil.rmtree(own, ignore_errors=True)

    def _bundle_folder(self, digest: str) -> Path:
        return self.root / "bundles" / digest

    def _route_note(self, model: str) -> Path:
        return self.root / "settings" / f"{hashlib.sha256(model.encode()).hexdigest()}.bundle"


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Lock a file without waiting, and remove it afterwards. NFS shares only locks on files that are open to write."""
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
