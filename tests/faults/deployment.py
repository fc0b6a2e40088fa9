"""The daemon's processes and their servers. Like systemd, it starts again whatever has ended."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
from pydantic import SecretStr
from sqlalchemy import make_url, select
from sqlalchemy.exc import OperationalError

from models.bundle.folders import MANIFEST, find_bundle
from tests.support.commands import WETREAD, json_lines, wetread
from tests.support.films import film, saved
from tests.support.needs import ROOT
from tests.support.receivers import Ris
from tests.support.relay import Relay
from tests.support.servers import HOST, Orthanc, Postgres, Redis, free_port, wait_for
from worker.db.states import MOVES
from worker.db.tables import Job
from worker.loops import repeating
from worker.settings.loading import load_settings
from worker.storage.opening import prepare_database

_SETTINGS = """
data_dir = "data"
listener = {{ quiet_seconds = 0.3, reserve_mb = 8 }}
worker = {{ lease_seconds = {lease} }}
routes = [{{ name = "chest", model = "./chest" }}, {{ name = "draft", model = "chest-report", called_ae = "DRAFT" }}]
[[destinations]]
name = "ris"
hl7 = "{ris}"
when_flagged = ["{finding}"]
"""
FINDING = "pneumothorax"
"""The finding that the HL7 receiver waits for."""


def write_bundle(folder):
    """The shipped classifier, with the threshold of `FINDING` at the middle film's score. It flags about half."""
    shutil.copytree(find_bundle("chest").folder, bundle := folder / "chest")
    (read,) = json_lines(wetread("read", "--json", "--model", "chest", saved(film(), folder), timeout=None))
    score = next(finding["score"] for finding in read["findings"] if finding["label"] == FINDING)
    manifest = json.loads((bundle / MANIFEST).read_text())
    label = next(label for label in manifest["labels"] if label["name"] == FINDING)
    label |= {"threshold": score, "borderline_threshold": None}
    (bundle / MANIFEST).write_text(json.dumps(manifest))


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


class Unit:
    def __init__(self, site, command):
        self.port, self._site, self._command = free_port() if command != "work" else None, site, command
        self.process, self.starts = None, 0

    def keep_running(self):
        if self.process is None or self.process.poll() is not None:
            port = {"WETREAD_LISTENER__PORT": str(self.port)} if self.port else {}
            with self._site.log.open("a") as log:
                command = [WETREAD, self._command, "--config", self._site.config]
                self.process = psutil.Popen(command, stdout=log, stderr=log, env=self._site.environment | port)
            self.starts += 1

    def family(self):
        with suppress(psutil.NoSuchProcess):
            return [self.process, *self.process.children(recursive=True)]
        return []

    def answers(self):
        return socket.create_connection((HOST, self.port)).close() is None


class Deployment(ExitStack):
    def __init__(self, folder, embedded, lease, threads, hooks, megabytes):
        """With `megabytes`, the data folder is a file system of that size, which takes root to mount."""
        super().__init__()
        self.data, self.config, self.log = folder / "data", folder / "wetread.toml", folder / "log"
        self.lease, self.small_disk, self._embedded = lease, megabytes, embedded
        self.cuda_fault = folder / "cuda fails"
        self.environment = os.environ | {
            "OMP_NUM_THREADS": str(threads),
            "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent / "hooks"), str(ROOT)]),
            "FAULT_HOOKS": " ".join(["cuda-error", *hooks]),
            "FAULT_CUDA_FILE": str(self.cuda_fault),
        }
        commands = ["serve"] if embedded else ["listen", "listen", "work", "work"]
        self.units = [Unit(self, command) for command in commands]
        self.listeners = [unit for unit in self.units if unit.port]
        self.redis = self.postgres = self.database_relay = None

    def __enter__(self):
        with ExitStack() as stack:
            self.data.mkdir()
            if self.small_disk:
                subprocess.run(
                    ["mount", "-t", "tmpfs", "-o", f"size={self.small_disk}m", "none", self.data], check=True
                )
                stack.callback(subprocess.run, ["umount", "--lazy", self.data])
            self.pacs, urls, direct = stack.enter_context(Orthanc(self.data.parent)), "", None
            self.pacs_relay = stack.enter_context(Relay(self.pacs.port))
            self.ris = stack.enter_context(Ris())
            write_bundle(self.data.parent)
            if not self._embedded:
                self.redis, self.postgres = stack.enter_context(Redis()), stack.enter_context(Postgres())
                self.database_relay = stack.enter_context(Relay(self.postgres.port))
                direct = SecretStr(self.postgres.new_database())
                relayed = make_url(direct.get_secret_value()).set(port=self.database_relay.port)
                urls = f'broker_url = "{self.redis.url}"\ndatabase_url = "{relayed.render_as_string(False)}"'
            destination = self.pacs.destination.replace(str(self.pacs.port), str(self.pacs_relay.port))
            settings = _SETTINGS.format(lease=self.lease, ris=self.ris.address, finding=FINDING)
            self.config.write_text(urls + settings + destination)
            self.database = prepare_database(load_settings(self.config).model_copy(update={"database_url": direct}))
            stack.callback(self.database.engine.dispose)
            stack.callback(lambda: kill([process for unit in self.units for process in unit.family()]))
            self.keep_running()
            stack.enter_context(repeating("keeper", self.keep_running))
            for listener in self.listeners:
                wait_for(listener.answers, "a listener", [OSError])
            self.push(stack.pop_all())
        return self

    def keep_running(self):
        for unit in self.units:
            unit.keep_running()

    def run(self, *arguments):
        return wetread(*arguments, "--config", self.config, env=self.environment, timeout=None)

    def query(self, statement):
        def attempt():
            with self.database.read() as session:
                return [session.execute(statement).all()]

        return wait_for(attempt, "the database", [OperationalError])[0]

    def unfinished(self):
        return [job for (job,) in self.query(select(Job).where(Job.status.in_(MOVES)))]

    def held(self):
        """The running jobs of each process of ours that is alive."""
        ours = {process.pid: process for unit in self.units for process in unit.family()}
        held = {}
        for job in self.unfinished():
            if job.lease and (process := ours.get(int(job.lease.partition("@")[0]))):
                held.setdefault(process, []).append(job)
        return held
