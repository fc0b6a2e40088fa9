"""`wetread read`: the daemon's routes and pipeline on files, with no database, and with nothing sent."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from dicom_node.dataset.header import Header
from dicom_node.dataset.rejections import WITHDRAWN
from dicom_node.results.build import build_objects
from dicom_node.results.presentation.draft import as_text
from dicom_node.results.report import Report
from models import progress
from models.bundle import registry
from models.inference import threads
from worker.admin.files.scan import FileScan
from worker.inference import reports, timing
from worker.inference.model_cache import ModelCache
from worker.inference.readers.image_result import ImageReading
from worker.routing.deployments import Deployment
from worker.routing.router import RouteDecision, Router
from worker.routing.rules import no_route_reason
from worker.settings import Settings
from worker.storage import atomic
from worker.storage.local import DataFolder


@dataclass(frozen=True)
class Outcome:
    """What one deployment made of one study, or why a study or a file was not read."""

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
        """The outcome as `wetread read --json` prints it."""
        return {
            "study_uid": self.study_uid,
            "model": self.model,
            "trial": self.trial,
            "status": self.status,
            "reason": self.reason,
            "text": as_text(self.report) if self.report else None,
            "files": [str(path) for path in self.files],
            "findings": reports.findings_as_json(self.report) if self.report else [],
            "images": self.images,
            "seconds": self.seconds,
        }


@dataclass(frozen=True)
class _RoutedStudy:
    uid: str
    headers: dict[Path, Header]
    planned: dict[Deployment, tuple[RouteDecision, list[Path]]]
    why_unrouted: str

    @property
    def slow(self) -> bool:
        """Whether a model reads it that uses all threads on one study."""
        return any(registry.task(deployment.model).slow for deployment in self.planned)


def read_paths(paths: Iterable[Path], settings: Settings, out: Path | None) -> Iterator[Outcome]:
    """An outcome for each study, patient and deployment, and for each file that is too damaged to place.

    With `out`, the DICOM objects of the results are written into that folder.
    """
    router, scan = settings.router(DataFolder.of(settings).routed_bundle), FileScan.of(paths)
    cache = ModelCache(settings, router.bundles)

    def read(study: _RoutedStudy) -> list[Outcome]:
        return list(_read_study(study, cache, settings, out))

    for problem in scan.problems:
        yield Outcome(None, None, "failed", problem)
    studies = (_route(router, scan, files.values()) for files in scan.studies.values())
    finished = chain.from_iterable(
        map(read, run) if slow else threads.in_order(read, run, cache.jobs_at_once)
        for slow, run in groupby(studies, lambda study: study.slow)
    )
    for outcomes in progress.tracked(finished, "Reading studies", len(scan.studies)):
        yield from outcomes


def _route(router: Router, scan: FileScan, files: Iterable[Path]) -> _RoutedStudy:
    headers = {path: Header.read(path) for path in files}
    valid = {path: header for path, header in headers.items() if not scan.withdraws(header)}
    reasons = (no_route_reason(header) if path in valid else WITHDRAWN for path, header in headers.items())
    planned = router.plan({path: router.decisions(header) for path, header in valid.items()})
    return _RoutedStudy(next(iter(headers.values())).study_uid, headers, planned, "; ".join(dict.fromkeys(reasons)))


def _read_study(study: _RoutedStudy, cache: ModelCache, settings: Settings, out: Path | None) -> Iterator[Outcome]:
    if not study.planned:
        yield Outcome(study.uid, None, "unrouted", study.why_unrouted)
    # A draft takes the readings that its classifier made of the same files.
    classified: dict[tuple[object, ...], Sequence[ImageReading]] = {}
    order = [*registry.TASKS, *(deployment.model for deployment in study.planned)]
    for deployment in sorted(study.planned, key=lambda one: (one.trial, order.index(one.model))):
        decision, paths = study.planned[deployment]
        folder = None if deployment.trial else out
        heat_maps = settings.worker.heat_maps and folder is not None
        precision, disabled = settings.worker.precision, decision.disabled_findings
        pipeline = cache.pipeline(decision.bundle, decision.classifier, precision, heat_maps, disabled)
        timing.start()
        key = (decision.classifier or decision.bundle, *paths)
        reading = pipeline.run([(study.headers[path], path) for path in paths], classified.get(key))
        classified[key] = reading.images
        with timing.timed("write"):
            written = _write(reading.report, folder, settings) if folder else []
        yield Outcome(
            study_uid=study.uid,
            model=deployment.model,
            status=reading.report.status,
            reason=reading.report.reason,
            report=reading.report,
            files=written,
            images=[image.as_json() for image in reading.images],
            seconds=timing.so_far(),
            trial=bool(deployment.trial),
        )


def _write(report: Report, out: Path, settings: Settings) -> list[Path]:
    wanted = {kind for kinds in settings.wanted_objects.values() for kind in kinds}
    written = []
    for one in build_objects(report, wanted):
        path = out / f"{one.reference.sop_instance_uid}.dcm"
        atomic.write(path, one.content)
        written.append(path)
    return written
