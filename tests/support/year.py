"""A site that lives through many days in a short time, for `benchmarks.year` and for its short form among the tests.

Intake, the scheduler, the runner, decoding, the result objects, the outbox, retention and the audit chain are the real
ones. The neural network, the link to the PACS and the clock are stand-ins, and files are not synced.
"""

import hashlib
import os
import random
from contextlib import ExitStack, contextmanager, nullcontext
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch
from sqlalchemy import event, func, select

from dicom_node.net.storage_scu import Channel
from models.bundle.folders import find_bundle
from models.inference.classifier import Classifier, Prediction
from tests.support.films import chest, encoded, film
from tests.support.site import TESTER, Site
from worker.admin.audit_log import AuditService
from worker.admin.jobs import JobService
from worker.admin.retention import SCHEDULE, RetentionService
from worker.db.job_filter import JobFilter
from worker.db.tables import Delivery, Job, Study
from worker.monitoring import disk
from worker.monitoring.status import StatusService
from worker.routing.defaults import DEFAULT_ROUTES
from worker.settings import Settings

FIRST_DAY = datetime(2025, 1, 1, tzinfo=UTC)
FLAGGED = "pneumothorax"
FLAGGED_SHARE = 0.05
FEW_FINDINGS = ("effusion", "nodule", FLAGGED)
_UNROUTED_EVERY = 50
_AT_ONCE = 16
_SRS = "1.2.840.10008.5.1.4.1.1.88."
_MARK = "77777777"
"""Stands for a study's number in the bytes of a film."""


class StandInClassifier(Classifier):
    """The chest bundle without its network. A picture's scores are drawn from its digest.

    Given `findings`, it has only those labels. Building an SR takes time for each.
    """

    device, device_name, precision = torch.device("cpu"), "stand-in", "float32"
    predictor = SimpleNamespace(runtime="numpy", batch_shapes={})

    def __init__(self, findings):
        self.bundle = find_bundle("chest")
        labels = [label for label in self.bundle.manifest.labels if not findings or label.name in findings]
        self.manifest = self.bundle.manifest.model_copy(update={"labels": tuple(labels)})

    def at(self, precision):
        return self

    def without(self, names):
        return self

    def read(self, picture, explain=()):
        digest = hashlib.sha256(picture.tobytes()).hexdigest()
        draw, labels = random.Random(digest), self.manifest.labels
        scores, heat = [label.rounded(draw.uniform(0.001, 0.02)) for label in labels], {}
        if draw.random() < FLAGGED_SHARE:
            column = [label.name for label in labels].index(FLAGGED)
            scores[column], heat[column] = 0.99, np.eye(4, dtype=np.float32)
        whole = (slice(0, picture.shape[0]), slice(0, picture.shape[1]))
        return Prediction(tuple(scores), None, 1.0, digest, whole, heat=heat)


class Clock(datetime):
    """A `datetime` whose present is `Clock.moment`."""

    moment = FIRST_DAY

    @classmethod
    def now(cls, tz=None):
        return cls.moment.astimezone(tz)


@contextmanager
def stand_ins():
    """For a `with` block: the clock stands still, the PACS takes every object, and no file is synced."""

    def channel(_destination, _title, classes):
        return nullcontext(Channel(classes, lambda _content: "0x0000"))

    replaced = {
        "worker.db.tables.base.datetime": Clock,
        "dicom_node.results.report.datetime": Clock,
        "worker.delivery.sender.open_channel": channel,
        "os.fsync": lambda _descriptor: None,
    }
    with ExitStack() as stack:
        for name, stand_in in replaced.items():
            stack.enter_context(mock.patch(name, stand_in))
        yield


def year_settings(data_dir, inputs_days, images_days):
    return Settings(
        data_dir=data_dir,
        routes=[route for route in DEFAULT_ROUTES if route.model == "chest"],
        destinations=[{"name": "pacs", "ae_title": "PACS", "host": "127.0.0.1", "port": 104}],
        retention={"inputs_days": inputs_days, "images_days": images_days},
    )


def identifiers(number):
    """The patient ID and the accession number of a study."""
    return f"P{number + 10**7}", f"A{number + 10**7}"


class SimulatedSite(Site):
    """Use it inside `stand_ins`. Each study is one film of 32 by 32 pixels, and every fiftieth is a CT slice."""

    def __init__(self, settings, findings=FEW_FINDINGS):
        super().__init__(settings, None)
        classifier = StandInClassifier(findings)
        self.runner.cache.model = lambda _digest: classifier
        self.retention = RetentionService(settings, self.database, SCHEDULE)
        self.studies = 0
        self._films = {modality: _film_bytes(modality) for modality in ("CR", "CT")}
        for database in (self.database, self.runner.database):
            database.close()
            event.listen(database.engine, "connect", lambda opened, _: opened.execute("PRAGMA synchronous = OFF"))

    def live_through(self, day, studies):
        """Receive, read and deliver a day's studies, a few at a time, and then tidy up as the daemon's loops do."""
        for first in range(0, studies, _AT_ONCE):
            Clock.moment = FIRST_DAY + timedelta(days=day + first / studies)
            self.process(*(self._next_film() for _ in range(min(_AT_ONCE, studies - first))))
        with self.database.read() as session:
            stuck = session.scalar(select(Job).where(Job.status.in_(("queued", "running", "declined", "failed"))))
            assert not stuck, stuck.reason
        Clock.moment = FIRST_DAY + timedelta(days=day + 1, seconds=-1)
        while self.retention.remove_old() | self.scheduler.expire():
            pass
        disk.take_sample(self.database, self.settings)

    def _next_film(self):
        self.studies += 1
        content = self._films["CR" if self.studies % _UNROUTED_EVERY else "CT"]
        content = content.replace(_MARK.encode(), b"%d" % (self.studies + 10**7))
        content = content.replace(b"20240131", f"{Clock.moment:%Y%m%d}".encode())
        noise = np.random.default_rng(self.studies).integers(1000, 3000, 16, np.uint16).tobytes()
        return content[: -len(noise)] + noise


def _film_bytes(modality):
    uids = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")
    tags = {keyword: f"2.25.{_MARK}{index:031}" for index, keyword in enumerate(uids)}
    pixels = np.ascontiguousarray(chest()[4::15, 6::14][:32, :32])
    return encoded(film(pixels, Modality=modality, PatientID=f"P{_MARK}", AccessionNumber=f"A{_MARK}", **tags))


def bytes_stored(site):
    """The bytes of each kind of file in the data folder. `rest` is all else, such as bundles."""
    with site.database.read() as session:
        pictures = set(session.scalars(select(Delivery.sha256).where(Delivery.sop_class_uid.not_like(f"{_SRS}%"))))
    kinds = {"spool": "inputs", "reports": "SRs", "documents": "documents"}
    sizes = dict.fromkeys(("inputs", "pictures", "rest", "ledger", "SRs", "documents"), 0)
    for folder, _, names in os.walk(site.folder.root):
        kind = kinds.get(Path(folder).parent.name, "rest")
        for name in names:
            own = "pictures" if name[:64] in pictures else "ledger" if name.startswith("ledger.") else kind
            sizes[own] += os.lstat(f"{folder}/{name}").st_size
    return sizes


def commands(settings, out, month_days=30):
    """An operator's commands on a simulated site, by name. Each ends on its last day, and gives how much it found."""
    status, jobs, audit = (kind.open(settings, TESTER) for kind in (StatusService, JobService, AuditService))
    with status.database.read() as session:
        end, last = session.scalar(select(func.max(Job.created_at))), session.scalar(select(func.max(Study.id)))
    patient_id, accession = identifiers(last // 2 | 1)
    until = end.astimezone().date()
    month = {"since": until - timedelta(days=month_days - 1), "until": until}

    def report():
        Clock.moment = end
        return status.report(timedelta(hours=24)).past.results.total()

    return {
        "status": report,
        "search by accession": lambda: len(jobs.jobs(JobFilter(accession=accession)).items),
        "search by patient ID": lambda: len(jobs.jobs(JobFilter(patient_id=patient_id)).items),
        "search a month for a finding": lambda: len(jobs.jobs(JobFilter(finding=FLAGGED, **month)).items),
        "export a month": lambda: audit.export(**month, out=out / "month.zip").manifest.results,
    }
