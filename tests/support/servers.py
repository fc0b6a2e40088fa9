"""Real servers on free loopback ports, and a scripted PACS."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
import uuid
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path

import psycopg
import redis
from pydicom import dcmread
from pynetdicom import AE, AllStoragePresentationContexts, evt
from pynetdicom.sop_class import Verification

from tests.support.needs import program

HOST = "127.0.0.1"


def free_port():
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, what="", ignoring=()):
    """The first true value of `condition`. The limit only ends a test that hangs."""
    deadline = time.monotonic() + 180
    while time.monotonic() < deadline:
        with suppress(*ignoring):
            if value := condition():
                return value
        time.sleep(0.1)
    raise TimeoutError(f"gave up waiting for {what or condition}")


@contextmanager
def _process(command, stop=signal.SIGTERM, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.send_signal(stop)


@contextmanager
def redis_server(port):
    with _process([program("redis-server", "redis-server"), "--bind", HOST, "--port", str(port), "--save", ""]):
        with redis.Redis(HOST, port) as client:
            wait_for(client.ping, "Redis", [redis.ConnectionError])
        yield f"redis://{HOST}:{port}/0"


@contextmanager
def postgres_server():
    """Gives a function that creates a database and returns its URL."""
    initdb, postgres = program("initdb", "postgresql"), program("postgres", "postgresql")
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        initialise = [initdb, "-D", "data", "-U", "wetread", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"]
        subprocess.run(initialise, check=True, capture_output=True, **options)
        with _process([postgres, "-D", "data", "-h", HOST, "-p", str(port), "-k", ""], signal.SIGINT, **options):
            address = f"wetread@{HOST}:{port}"

            def create():
                name = f"test_{uuid.uuid4().hex}"
                connect = lambda: psycopg.connect(f"postgresql://{address}/postgres", autocommit=True)  # noqa: E731
                with wait_for(connect, "PostgreSQL", [psycopg.OperationalError]) as connection:
                    connection.execute(f"CREATE DATABASE {name}")
                return f"postgresql+psycopg://{address}/{name}"

            yield create


class Orthanc:
    def __init__(self):
        self.port, self.http_port = free_port(), free_port()

    def _get(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{HOST}:{self.http_port}{path}") as response:
            return response.read()

    def json(self, path):
        return json.loads(self._get(path))

    def reports(self, study_uid):
        return [
            dcmread(BytesIO(self._get(f"/instances/{instance}/file")))
            for study in self.json("/studies?expand")
            if study["MainDicomTags"]["StudyInstanceUID"] == study_uid
            for series in self.json(f"/studies/{study['ID']}/series")
            if series["MainDicomTags"]["Modality"] == "SR"
            for instance in series["Instances"]
        ]

    @contextmanager
    def running(self, folder):
        # This Orthanc cannot bind one address, so it is told to refuse every other.
        settings = {
            "StorageDirectory": str(folder / "orthanc"),
            "DicomAet": "PACS",
            "DicomPort": self.port,
            "HttpPort": self.http_port,
            "RemoteAccessAllowed": False,
            "DicomAlwaysAllowEcho": False,
            "DicomAlwaysAllowStore": False,
            "DicomCheckModalityHost": True,
            "DicomModalities": {"wetread": ["WETREAD", HOST, 1], "modality": ["MODALITY", HOST, 1]},
        }
        (folder / "orthanc.json").write_text(json.dumps(settings))
        with _process([program("Orthanc", "orthanc"), folder / "orthanc.json"]):
            wait_for(lambda: self.json("/system"), "Orthanc", [OSError])
            yield self


@contextmanager
def scripted_pacs(port, answer=lambda event: 0, sop_classes=None):
    """Gives the list of what it was sent. `answer` returns a status, or aborts."""
    received = []

    def on_store(event):
        received.append(event.encoded_dataset())
        return answer(event)

    ae = AE("PACS")
    for sop_class in sop_classes or [Verification, *(item.abstract_syntax for item in AllStoragePresentationContexts)]:
        ae.add_supported_context(sop_class)
    ae.start_server((HOST, port), block=False, evt_handlers=[(evt.EVT_C_STORE, on_store)])
    try:
        yield received
    finally:
        ae.shutdown()


def storescu(port, *paths, called="WETREAD", calling="MODALITY", options=()):
    # pynetdicom installs a script of the same name, so DCMTK's is found by way of a sibling.
    binary = Path(program("dsrdump", "dcmtk")).with_name("storescu")
    command = [binary, "-R", "-aec", called, "-aet", calling, *options, HOST, str(port), *paths]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"TCP_NODELAY": "1"})
