"""The daemon's parts in one process, stepped by hand, on a real database and the real model."""

import hashlib
import json
import uuid
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from datetime import timedelta
from unittest import mock

from pydicom import dcmread
from sqlalchemy import text, update
from typer.testing import CliRunner

from dicom_node.net.storage_scp import Arrival
from models.bundle import backbones
from models.bundle.manifest import NO_BACKBONE
from models.inference import threads
from tests.support.films import encoded
from tests.support.jobs import all_jobs
from worker.actors import Actor
from worker.admin.retention import RetentionService
from worker.audit import chain
from worker.audit.verify import Verification
from worker.cli import app
from worker.db.job_filter import JobFilter
from worker.db.tables import Delivery, Job, Rerun, now
from worker.delivery import destinations
from worker.delivery.retraction import retract_next
from worker.delivery.sender import Sender
from worker.intake.ingest import Intake
from worker.intake.records import pulls
from worker.intake.reloading import processes
from worker.intake.reloading.following import following
from worker.intake.reloading.in_force import InForce
from worker.intake.reloading.processes import Role
from worker.intake.scheduler import Scheduler
from worker.jobs.queue.leases import ANY_MODEL
from worker.processes.workers.assembly import make_runner
from worker.processes.workers.lapsed import requeue_lapsed
from worker.replay import records
from worker.replay.service import ReplayService
from worker.settings import Settings
from worker.storage.journal import Journal
from worker.storage.local import DataFolder
from worker.storage.opening import prepare_database

TESTER = Actor("tester")


class Site:
    def __init__(self, settings, readers):
        self.readers = readers
        self.start(settings)

    def restart(self, **changes):
        """With other settings, on the same data."""
        self.close()
        self.start(Settings(**dict(self.settings) | changes))

    def start(self, settings):
        self.settings, self.folder = settings, DataFolder(settings.data_dir)
        self.folder.create()
        self.database = prepare_database(settings)
        self.in_force = InForce(settings)
        self.in_force.configuration.keep()
        with self.database.write() as session:
            destinations.register(session, settings.active_destinations)
        for backbone in {bundle.manifest.backbone for bundle in self.in_force.router.bundles.values()}:
            if not (kept := self.folder.backbone(backbone.sha256)).exists() and backbone != NO_BACKBONE:
                kept.parent.mkdir(exist_ok=True)
                kept.symlink_to(backbones.download(backbone.name))
        self.journal = Journal(self.database, self.folder)
        self.intake = Intake(self.journal, self.in_force, timedelta(0))
        self.arriving = set()
        self.scheduler = Scheduler(self.journal, self.in_force, timedelta(days=7), lambda: self.arriving)
        # One job at a time, so that results come in the same order in every run.
        self.runner = replace(make_runner(settings, [ANY_MODEL]), pool=threads.pool(1), jobs_at_once=1)
        self.runner.cache.model = lambda digest: self.readers(str(self.folder.bundle(digest).folder))

    def close(self):
        self.database.close()
        self.runner.database.close()

    def service(self, kind):
        return kind(self.settings, self.database, TESTER)

    @contextmanager
    def counted_as_listener(self):
        """This site does a listener's work, so `status` is to find a listener's sign of life."""
        with self.database.read() as session:
            has_one = processes.running(session, Role.LISTENER)
        with nullcontext() if has_one else following(self.in_force, self.database, Role.LISTENER):
            yield

    def tick(self):
        self.scheduler.tick()
        requeue_lapsed(self.database)

    def receive(self, item, called_ae="WETREAD"):
        return self.intake.keep(self.arrival(item, called_ae))

    def arrival(self, item, called_ae="WETREAD"):
        content = item if isinstance(item, bytes) else encoded(item)
        path = self.folder.root / uuid.uuid4().hex
        path.write_bytes(content)
        sha256 = hashlib.sha256(content).hexdigest()
        return Arrival(path, sha256, len(content), "association", "127.0.0.1", "PACS", called_ae)

    def work(self):
        self.tick()
        while self.runner.run_next():
            pass

    def deliver(self):
        while retract_next(self.journal, self.settings):
            pass
        for destination in self.settings.active_destinations:
            sender = Sender(self.database, self.folder, destination, "WETREAD")
            while sender.deliver():
                pass

    def process(self, *items, called_ae="WETREAD"):
        for item in items:
            self.receive(item, called_ae)
        self.work()
        self.deliver()

    def pull(self, *items, send=False):
        """They arrive as `wetread pull` has them do, and then the pull is over."""
        for period, arriving in ((timedelta(hours=1), items), (timedelta(0), ())):
            with self.database.write() as session:
                pulls.expect(session, items[0].StudyInstanceUID, send, period)
            for item in arriving:
                self.receive(item)

    def prune(self):
        self.service(RetentionService).prune(now(), dry_run=False)

    def start_replay(self, candidate=None, **selection):
        with self.database.write() as session:
            return records.start(session, JobFilter(**selection), candidate, TESTER).id

    def replayed(self, number):
        return list(self.service(ReplayService).all_reruns(number))

    def replay(self, candidate=None, **selection):
        number = self.start_replay(candidate, **selection)
        self.work()
        return self.replayed(number)

    def command(self, *arguments):
        """The command line, in this process. Returns the exit status and standard output."""
        variables = {"WETREAD_DATA_DIR": str(self.folder.root)}
        if self.settings.database_url:
            variables["WETREAD_DATABASE_URL"] = self.settings.database_url.get_secret_value()
        if self.settings.destinations:
            listed = [one.model_dump(mode="json", exclude_defaults=True) for one in self.settings.destinations]
            variables["WETREAD_DESTINATIONS"] = json.dumps(listed)
        listening = self.counted_as_listener() if arguments[0] == "status" else nullcontext()
        with listening, mock.patch("worker.logs.configure"), mock.patch("signal.signal"):
            run = CliRunner().invoke(app, list(map(str, arguments)), env=variables, catch_exceptions=False)
        return run.exit_code, run.stdout

    def tamper(self, *statements):
        """As someone who owns the database could."""
        with self.database.write() as session:
            if self.database.engine.dialect.name == "sqlite":
                for verb in ("update", "delete", "replace"):
                    session.execute(text(f"DROP TRIGGER IF EXISTS audit_no_{verb}"))
            else:
                session.execute(text("DROP TRIGGER IF EXISTS audit_append_only ON audit_events"))
            for statement in statements:
                statement(session) if callable(statement) else session.execute(text(statement))

    def pass_time(self):
        """Every lease runs out, and every retry falls due."""
        with self.database.write() as session:
            for table in (Job, Rerun, Delivery):
                session.execute(update(table).where(table.due_at.is_not(None)).values(due_at=now()))

    def jobs(self):
        return all_jobs(self.database)

    def statuses(self):
        return [job["status"] for job in self.jobs()]

    def events(self, kind=None):
        with self.database.read() as session:
            return [chain.as_json(event) for event in chain.records(session) if kind in (None, event.kind)]

    def delivered(self, modality="SR"):
        """What has reached the default folder, in order."""
        sent = (dcmread(self.folder.results / f"{event['sop_instance_uid']}.dcm") for event in self.events("delivered"))
        return [document for document in sent if document.Modality == modality]

    def problems(self, *checkpoints):
        return list(Verification(self.database, self.folder, checkpoints).problems())
