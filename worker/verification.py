"""`wetread audit verify`: the chain, and every file that a result rests on."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from models.digests import file_sha256
from models.errors import ModelError
from worker.data_folder import DataFolder
from worker.ledger import audit
from worker.ledger.database import Ledger


@dataclass
class Verification:
    ledger: Ledger
    folder: DataFolder
    records: int = 0
    files: int = 0
    head: str = audit.GENESIS
    _bundles: set[str] = field(default_factory=set)

    def problems(self) -> Iterator[str]:
        """Walk the chain once. The counts and the head are complete when this is exhausted."""
        expected = 1
        with self.ledger.read() as session:
            for event in audit.events(session):
                if event.id != expected:
                    yield f"record {expected} is missing: the next is {event.id}"
                elif event.previous != self.head:
                    yield f"record {event.id} does not follow from the one before"
                if event.hash != audit.hash_of(event):
                    yield f"record {event.id} has been changed"
                elif event.kind == "result":
                    yield from (f"record {event.id}: {problem}" for problem in self._evidence(json.loads(event.body)))
                elif event.kind == "started":
                    digest = json.loads(event.body)["settings_sha256"]
                    yield from self._file("settings file", self.folder.settings(digest), digest)
                expected, self.head = event.id + 1, event.hash
                self.records += 1

    def _evidence(self, result: dict[str, Any]) -> Iterator[str]:
        for image in result["images"]:
            yield from self._file("input", self.folder.instance(image["sha256"]), image["sha256"])
        for document in result["documents"]:
            yield from self._file("report", self.folder.report(document["sha256"]), document["sha256"])
        for model in filter(None, (result, result.get("classifier"))):
            yield from self._model(model)

    def _model(self, result: dict[str, Any]) -> Iterator[str]:
        if (digest := result["bundle"]["sha256"]) not in self._bundles:
            self._bundles.add(digest)
            backbone = result["backbone"]["sha256"]
            yield from self._file("backbone", self.folder.backbone(backbone), backbone)
            self.files += 2
            try:
                self.folder.bundle(digest)
            except ModelError as error:
                yield str(error)

    def _file(self, kind: str, path: Path, sha256: str) -> Iterator[str]:
        self.files += 1
        if not path.is_file():
            yield f"the {kind} {path} is missing"
        elif file_sha256(path) != sha256:
            yield f"the {kind} {path} has been changed"
