"""`wetread read`: the daemon's routing and reading on files, with no database and nothing sent."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from dicom_node.errors import NotDicomError, UnreadableError
from dicom_node.header import Header
from dicom_node.sr.draft import as_text
from dicom_node.sr.report import Report
from models import backbones
from models.loading import Loaded, load
from models.reader import choose_device
from worker import durable
from worker.data_folder import DataFolder
from worker.reading import read_images, reports
from worker.reading.panel import Panel
from worker.router import Router, plan
from worker.routes import no_route_reason
from worker.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    study_uid: str | None
    model: str | None
    status: str
    reason: str | None
    report: Report | None = None
    files: list[Path] = field(default_factory=list)
    images: list[dict[str, Any]] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        return {
            "study_uid": self.study_uid,
            "model": self.model,
            "status": self.status,
            "reason": self.reason,
            "text": self.report and as_text(self.report),
            "files": [str(path) for path in self.files],
            "findings": reports.findings_as_json(self.report) if self.report else [],
            "images": self.images,
        }


def read_paths(paths: Iterable[Path], settings: Settings, out: Path | None) -> Iterator[Outcome]:
    """An outcome for each study, patient and model, and for each file that is too damaged to place."""
    router = Router(settings.routes)
    device = choose_device(settings.worker.device)

    @cache
    def model(digest: str) -> Loaded:
        backbone = router.bundles[digest].manifest.backbone
        kept = DataFolder(settings.data_dir).backbone(backbone.sha256)
        return load(router.bundles[digest], backbones.verified(backbone, kept if kept.exists() else None), device)

    studies: dict[object, dict[str, Path]] = defaultdict(dict)
    for path, named in _files(paths):
        try:
            header = Header.read(path)
        except (UnreadableError, OSError) as error:
            if named or not isinstance(error, NotDicomError):
                yield Outcome(None, None, "failed", f"{path}: {error}")
        else:
            study = studies[header.study_uid, header.patient]
            if (other := study.get(header.sop_instance_uid, path)) != path:
                log.warning("%s is read in place of %s, which has the same SOP Instance UID", path, other)
            study[header.sop_instance_uid] = path
    for files in studies.values():
        headers = {path: Header.read(path) for path in files.values()}
        study_uid = next(iter(headers.values())).study_uid
        if not (planned := plan({path: router.orders(header) for path, header in headers.items()})):
            yield Outcome(study_uid, None, "unrouted", "; ".join(dict.fromkeys(map(no_route_reason, headers.values()))))
        for name, (order, taken) in planned.items():
            panel = Panel.of(model, order.bundle, order.classifier, settings.worker.precision)
            images = [(headers[path], path) for path in taken]
            readings = read_images(panel.reader, images)
            report = panel.sum_up(readings, images).report
            written = _write(report, out) if out else []
            details = [image.as_json() for image in readings]
            yield Outcome(study_uid, name, report.status, report.reason, report, written, details)


def _files(paths: Iterable[Path]) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether the user named it. A folder may hold other things, such as a viewer or an index."""
    for path in paths:
        if path.is_dir():
            found = (file for file in sorted(path.rglob("*")) if file.is_file() and file.name.upper() != "DICOMDIR")
            yield from ((file, False) for file in found)
        else:
            yield path, True


def _write(report: Report, out: Path) -> list[Path]:
    written = []
    for document in reports.documents_of(report):
        written.append(out / f"{document.reference.sop_instance_uid}.dcm")
        durable.write(written[-1], document.content)
    return written
