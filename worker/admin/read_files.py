"""`wetread read`: the daemon's routing and reading on files, with no database and nothing sent."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from dicom_node.dataset.header import Header
from dicom_node.dataset.rejections import WITHDRAWN
from dicom_node.results.build import build_objects
from dicom_node.results.presentation.draft import as_text
from dicom_node.results.report import Report
from models.bundle import registry
from models.inference import threads
from worker.admin.file_scan import FileScan
from worker.inference import reports, timing
from worker.inference.model_cache import ModelCache
from worker.inference.readers.image_result import ImageReading
from worker.inference.readers.study import read_images
from worker.routing.deployments import Deployment
from worker.routing.router import RouteDecision, Router, plan
from worker.routing.rules import no_route_reason
from worker.settings import Settings
from worker.storage import atomic


@dataclass(frozen=True)
class Outcome:
    study_uid: str | None
    model: str | None
    status: str
    reason: str | None
    report: Report | None = None
    files: list[Path] = field(default_factory=list)
    images: list[dict[str, Any]] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    trial: bool = False

    def as_json(self) -> dict[str, Any]:
        return {
            "study_uid": self.study_uid,
            "model": self.model,
            "trial": self.trial,
            "status": self.status,
            "reason": self.reason,
            "text": self.report and as_text(self.report),
            "files": [str(path) for path in self.files],
            "findings": reports.findings_as_json(self.report) if self.report else [],
            "images": self.images,
            "seconds": self.seconds,
        }


@dataclass(frozen=True)
class _Study:
    uid: str
    headers: dict[Path, Header]
    planned: dict[Deployment, tuple[RouteDecision, list[Path]]]
    unrouted: str


def read_paths(paths: Iterable[Path], settings: Settings, out: Path | None) -> Iterator[Outcome]:
    """An outcome for each study, patient and deployment, and for each file that is too damaged to place."""
    router, export = Router(settings.routes), FileScan.of(paths)
    cache = ModelCache(settings, router.bundles)

    def routed(files: dict[object, Path]) -> _Study:
        headers = {path: Header.read(path) for path in files.values()}
        standing = {path: header for path, header in headers.items() if not export.withdraws(header)}
        reasons = (no_route_reason(header) if path in standing else WITHDRAWN for path, header in headers.items())
        planned = plan({path: router.orders(header) for path, header in standing.items()})
        return _Study(next(iter(headers.values())).study_uid, headers, planned, "; ".join(dict.fromkeys(reasons)))

    def read(study: _Study) -> list[Outcome]:
        return list(_read(study, cache, settings, out))

    yield from (Outcome(None, None, "failed", problem) for problem in export.problems)
    studies = map(routed, export.studies.values())
    for slow, run in groupby(studies, lambda study: any(registry.task(one.model).slow for one in study.planned)):
        yield from chain.from_iterable((map if slow else threads.in_order)(read, run))


def _read(study: _Study, cache: ModelCache, settings: Settings, out: Path | None) -> Iterator[Outcome]:
    if not study.planned:
        yield Outcome(study.uid, None, "unrouted", study.unrouted)
    classified: dict[tuple[object, ...], list[ImageReading]] = {}
    for deployment in sorted(study.planned, key=lambda one: (one.trial, list(registry.TASKS).index(one.model))):
        order, taken = study.planned[deployment]
        folder = None if deployment.trial else out
        heat_maps = settings.worker.heat_maps and folder is not None
        pipeline = cache.pipeline(order.bundle, order.classifier, settings.worker.precision, heat_maps)
        timing.start()
        images = [(study.headers[path], path) for path in taken]
        work = (order.classifier or order.bundle, *taken)
        if work not in classified:
            classified[work] = read_images(pipeline.reader, images)
        readings = classified[work]
        report = pipeline.sum_up(readings, images).report
        with timing.timed("write"):
            written = _write(report, folder) if folder else []
        details = [image.as_json() for image in readings]
        yield Outcome(
            study.uid,
            deployment.model,
            report.status,
            report.reason,
            report,
            written,
            details,
            timing.so_far(),
            trial=bool(deployment.trial),
        )


def _write(report: Report, out: Path) -> list[Path]:
    written = []
    for document in build_objects(report):
        written.append(out / f"{document.reference.sop_instance_uid}.dcm")
        atomic.write(written[-1], document.content)
    return written
