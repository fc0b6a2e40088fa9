"""The daemon's parts in one process, stepped by hand, on a real database and the real model."""

import hashlib
import uuid
from datetime import timedelta

from pydicom import dcmread
from sqlalchemy import update

from dicom_node.listener import Arrival
from models import backbones
from models.registry import TASKS
from tests.support.films import encoded
from worker.data_folder import DataFolder
from worker.delivery import Courier
from worker.intake import Intake
from worker.ledger import audit
from worker.ledger.database import Ledger
from worker.ledger.listing import list_jobs
from worker.ledger.tables import Delivery, Job, now
from worker.router import Router
from worker.runner import Runner
from worker.scheduler import Scheduler
from worker.verification import Verification


class Site:
    def __init__(self, settings, readers):
        self.settings, self.folder = settings, DataFolder(settings.data_dir)
        self.folder.create()
        self.ledger = Ledger.create(settings)
        router = Router(settings.routes, [outlet.name for outlet in settings.outlets])
        for bundle in router.bundles.values():
            self.folder.keep_bundle(bundle)
        for backbone in {bundle.manifest.backbone for bundle in router.bundles.values()}:
            self.folder.backbone(backbone.sha256).parent.mkdir(exist_ok=True)
            self.folder.backbone(backbone.sha256).symlink_to(backbones.download(backbone.name))
        self.intake = Intake(self.ledger, self.folder, router, timedelta(0))
        self.arriving = set()
        self.scheduler = Scheduler(self.ledger, self.folder, "settings", timedelta(days=7), lambda: self.arriving)
        self.runner = Runner(settings)
        self.runner._model = lambda digest: readers(str(router.bundles[digest].folder))

    def close(self):
        self.ledger.engine.dispose()
        self.runner._ledger.engine.dispose()

    def receive(self, item, called_ae="WETREAD"):
        content = item if isinstance(item, bytes) else encoded(item)
        path = self.folder.root / uuid.uuid4().hex
        path.write_bytes(content)
        sha256 = hashlib.sha256(content).hexdigest()
        return self.intake.keep(Arrival(path, sha256, len(content), "association", "127.0.0.1", "PACS", called_ae))

    def work(self):
        self.scheduler.tick()
        while any(map(self.runner.run, TASKS)):
            pass

    def deliver(self):
        for outlet in self.settings.outlets:
            courier = Courier(self.ledger, self.folder, outlet, "WETREAD")
            while courier.deliver():
                pass

    def process(self, *items):
        for item in items:
            self.receive(item)
        self.work()
        self.deliver()

    def pass_time(self):
        """Every lease runs out, and every retry falls due."""
        with self.ledger.write() as session:
            for table in (Job, Delivery):
                session.execute(update(table).where(table.due_at.is_not(None)).values(due_at=now()))

    def jobs(self):
        with self.ledger.read() as session:
            return list(list_jobs(session))

    def statuses(self):
        return [job["status"] for job in self.jobs()]

    def events(self, kind=None):
        with self.ledger.read() as session:
            return [audit.as_json(event) for event in audit.events(session) if kind in (None, event.kind)]

    def delivered(self):
        """What has reached the default folder, in order."""
        results = self.folder.root / "results"
        return [dcmread(results / f"{event['sop_instance_uid']}.dcm") for event in self.events("delivered")]

    def problems(self):
        return list(Verification(self.ledger, self.folder).problems())
