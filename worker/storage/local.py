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

from dicom_node.dataset.header import Header
from dicom_node.results.document import from_json
from models.bundle import backbones
from models.bundle.digests import file_sha256
from models.bundle.folders import MANIFEST, WEIGHTS, Bundle, find_bundle, open_bundle
from models.bundle.manifest import NO_BACKBONE, Backbone
from models.errors import ModelError
from worker.db.tables import Result
from worker.errors import SettingsError
from worker.settings import Settings
from worker.storage import atomic


@dataclass(frozen=True)
class DataFolder:
    """The paths in the data folder, and the bundles and backbones that are kept there."""

    root: Path
    backbones_dir: Path | None = None
    """The folder that `wetread models pull` filled. With it, nothing is downloaded."""

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """The data folder that the settings name."""
        return cls(settings.data_dir, settings.backbones_dir)

    def create(self) -> None:
        """Create the folder and its parts.

        A root that was made for us may be open to others, so each part is private.
        """
        for name in ("", "documents", "incoming", "locks", "pending", "reports", "results", "settings", "spool"):
            (self.root / name).mkdir(mode=0o700, parents=True, exist_ok=True)

    def existing(self) -> Self:
        """This folder, if the daemon has used it. In a wrong one, a command would record losses that never happened."""
        if not (self.root / "bundles").is_dir():
            raise SettingsError(f"{self.root} is not the daemon's data folder: run this where that is mounted")
        self.create()
        return self

    @property
    def database_id(self) -> Path:
        """The path of the file that says which database the folder belongs to."""
        return self.root / "ledger-id"

    @property
    def pending(self) -> Path:
        """The folder of the journal's notes."""
        return self.root / "pending"

    @property
    def results(self) -> Path:
        """The folder that gets the results if the settings name no destination."""
        return self.root / "results"

    def instance(self, sha256: str) -> Path:
        """The path of an input in the spool."""
        return self.root / "spool" / sha256[:2] / f"{sha256}.dcm"

    def open_input(self, sha256: str) -> tuple[Header, Path]:
        """The header and the path of a stored input. Raises OSError if the file is no longer what was received."""
        path = self.instance(sha256)
        if not path.exists():
            raise FileNotFoundError(f"the input {path} is missing")
        if file_sha256(path) != sha256:
            # Not even its header can be trusted to name the patient. Sending the image again mends the file.
            raise OSError(f"{path} has changed since it was received")
        return Header.read(path), path

    def inputs(self) -> Iterator[Path]:
        """The paths of all inputs in the spool."""
        return self.root.glob("spool/*/*.dcm")

    def report(self, sha256: str) -> Path:
        """The path of one DICOM object of a result."""
        return self.root / "reports" / sha256[:2] / f"{sha256}.dcm"

    def result_document(self, sha256: str) -> Path:
        """The path of a result's JSON document."""
        return self.root / "documents" / sha256[:2] / f"{sha256}.json"

    def filed_under(self, result: Result) -> Header:
        """The patient and the study that a stored result names. Raises FileNotFoundError or UnreadableError."""
        if result.document_sha256 is None:  # Of release 0.1.0, only the DICOM objects are stored.
            return Header.read(self.report(result.objects[0]["sha256"]))
        return from_json(self.result_document(result.document_sha256).read_bytes()).source

    def settings(self, sha256: str) -> Path:
        """The path of the settings that a daemon once started with."""
        return self.root / "settings" / f"{sha256}.json"

    def backbone(self, sha256: str) -> Path:
        """The path of a backbone's weights."""
        return self.root / "backbones" / f"{sha256}.safetensors"

    def bundle(self, digest: str) -> Bundle:
        """The kept copy of a bundle. Raises ModelError if it is missing or has been changed."""
        bundle = open_bundle(self._bundle_folder(digest))
        if bundle.digest != digest:
            raise ModelError(f"{bundle.folder / MANIFEST} has been changed")
        return bundle

    def keep_bundle(self, bundle: Bundle) -> None:
        """Copy a bundle into the data folder. Jobs and replays run from this copy, which outlives an upgrade."""
        for name in (WEIGHTS, MANIFEST):
            if not (kept := self._bundle_folder(bundle.digest) / name).exists():
                atomic.write(kept, (bundle.folder / name).read_bytes())

    def keep_backbone(self, backbone: Backbone) -> Path:
        """Copy a backbone into the data folder, and return the path of the verified copy."""
        if not (kept := self.backbone(backbone.sha256)).exists():
            atomic.write(kept, self.find_backbone(backbone).read_bytes())
        return backbones.verified(backbone, kept)

    def find_backbone(self, backbone: Backbone) -> Path:
        """The path of a verified backbone: in the data folder, else in `backbones_dir`, else downloaded."""
        if (kept := self.backbone(backbone.sha256)).exists():
            return backbones.verified(backbone, kept)
        pulled = self.backbones_dir / kept.name if self.backbones_dir and backbone != NO_BACKBONE else None
        if pulled and not pulled.exists():
            raise ModelError(f"{self.backbones_dir} lacks {backbone.name}: run `wetread models pull` with these routes")
        return backbones.verified(backbone, pulled)

    def routed_bundle(self, model: str) -> Bundle:
        """The bundle that a route's `model` names. If that has been deleted, the copy from when it was last there."""
        try:
            return find_bundle(model)
        except ModelError:
            if not (note := self._route_note(model)).exists():
                raise
            return self.bundle(note.read_text())

    def keep_routed_bundle(self, model: str) -> None:
        """Copy the bundle that a route's `model` names, and remember which one that was."""
        self.keep_bundle(bundle := self.routed_bundle(model))
        atomic.write(self._route_note(model), bundle.digest.encode())

    def try_writing(self) -> None:
        """Raise OSError unless a file can be written and synced wherever intake and the workers put one."""
        for name in ("documents", "incoming", "pending", "reports", "spool"):
            atomic.try_writing(self.root / name)

    @contextmanager
    def incoming(self) -> Iterator[Path]:
        """A folder for this listener's uploads, for a `with` block. The folders of dead listeners are removed.

        Each listener holds a lock with its folder's name, so a folder whose lock is free belongs to a dead one.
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
