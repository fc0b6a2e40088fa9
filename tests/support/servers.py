"""Real servers on free loopback ports, and a scripted PACS."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
import urllib.request
import uuid
from base64 import b64encode
from contextlib import contextmanager, suppress
from io import BytesIO
from itertools import cycle, takewhile
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer

import psycopg
import redis
from pydicom import dcmread
from pynetdicom import AE, AllStoragePresentationContexts, evt
from pynetdicom.sop_class import Verification
from sqlalchemy import make_url

from tests.support.needs import installed, program

HOST = "127.0.0.1"
_DICOMWEB = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")


def free_port():
    """A port that nobody else will take before its server starts, or while that is stopped."""
    return next(_OWN_PORTS)


def _own_ports(size=400):
    """The free ports of a block, in turn. This process owns the block by holding its first port.

    The blocks lie below the ports that the system hands to any program that asks for one.
    """
    for first in range(12000, 32000, size):
        if claim := _listening(first):
            with claim:
                for port in cycle(range(first + 1, first + size)):
                    if probe := _listening(port):
                        probe.close()
                        yield port


def _listening(port):
    with suppress(OSError):
        return socket.create_server((HOST, port))
    return None


_OWN_PORTS = _own_ports()


def wait_for(condition, what="", ignoring=(), seconds=180):
    """The first true value of `condition`. The limit only ends a test that hangs."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(*ignoring):
            if value := condition():
                return value
        time.sleep(0.1)
    raise TimeoutError(f"gave up waiting for {what or condition}")


def http_open(url, headers=()):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return opener.open(urllib.request.Request(url, headers=dict(headers)))


def http_get(url, headers=()):
    with http_open(url, headers) as response:
        return response.read()


class Server:
    """A program that runs for the length of a `with` block, and can be stopped and started again within it."""

    stop_signal = signal.SIGTERM

    def __init__(self, command, answers, log=subprocess.DEVNULL, **options):
        self._command, self._answers, self._options = (
            command,
            answers,
            options | {"stdout": subprocess.DEVNULL, "stderr": log},
        )

    def start(self):
        self.process = subprocess.Popen(self._command, **self._options)
        wait_for(self._answers, self._command[0], [OSError, redis.RedisError, psycopg.OperationalError])

    def stop(self, number=None):
        self.process.send_signal(number or self.stop_signal)
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


class Redis(Server):
    def __init__(self, conf=None):
        self.port, password = free_port(), conf and conf.read_text().split()[1]
        self.url, self.client = f"redis://{HOST}:{self.port}/0", redis.Redis(HOST, self.port, password=password)
        options = ["--bind", HOST, "--port", str(self.port), "--save", ""]
        super().__init__([program("redis-server", "redis-server"), *filter(None, [conf]), *options], self.client.ping)

    @contextmanager
    def watched(self):
        """Gives a list, which at the end holds every command that it was sent."""
        commands = []
        with self.client.monitor() as monitor:
            yield commands
            self.client.echo("end")
            commands += takewhile("ECHO end".__ne__, (line["command"] for line in monitor.listen()))


class Postgres(Server):
    stop_signal = signal.SIGQUIT  # A clean end would first sync every test's database.

    def __init__(self, password_file=None):
        self.port = port = free_port()
        self._folder, password = tempfile.TemporaryDirectory(), password_file.read_text() if password_file else "unused"
        (Path(self._folder.name) / "password").write_text(password)
        self._address, options = f"wetread:{password.strip()}@{HOST}:{port}", {"cwd": self._folder.name}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(self._folder.name, "nobody")
            options["user"] = "nobody"
        initdb = [program("initdb", "postgresql"), "-D", "data", "-U", "wetread", "-E", "UTF8"]
        login = ["--pwfile=password", "-A", "scram-sha-256" if password_file else "trust"]
        subprocess.run([*initdb, *login, "--locale=C", "--no-sync"], check=True, capture_output=True, **options)
        command = [program("postgres", "postgresql"), "-D", "data", "-h", HOST, "-p", str(port), "-k", ""]
        super().__init__(command, lambda: self._execute("SELECT 1"), **options)

    def _execute(self, statement):
        with psycopg.connect(f"postgresql://{self._address}/postgres", autocommit=True) as connection:
            return bool(connection.execute(statement))

    def new_database(self):
        self._execute(f"CREATE DATABASE {(name := f'test_{uuid.uuid4().hex}')}")
        return f"postgresql+psycopg://{self._address}/{name}"

    def __exit__(self, *_):
        self.stop()
        self._folder.cleanup()


class PgBouncer(Server):
    """In front of one database, giving each transaction any server connection."""

    def __init__(self, folder, database_url):
        behind, port = make_url(database_url), free_port()
        self.url = behind.set(port=port).render_as_string(hide_password=False)
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host={HOST} port={behind.port} user={behind.username}\n"
            f"[pgbouncer]\nlisten_addr = {HOST}\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\nserver_round_robin = 1\n"
        )
        user = ["--user", "nobody"] if os.geteuid() == 0 else []
        command = [program("pgbouncer", "pgbouncer"), *user, folder / "pgbouncer.ini"]
        super().__init__(command, lambda: socket.create_connection((HOST, port)).close() is None)


class Orthanc(Server):
    def __init__(self, folder, wetread_port=1, web=False, password=None, **more):
        self.port, self.http_port = free_port(), free_port()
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
            "DicomModalities": {"wetread": ["WETREAD", HOST, wetread_port], "modality": ["MODALITY", HOST, 1]},
            "Plugins": [str(installed(_DICOMWEB, "the Debian package orthanc-dicomweb"))] if web else [],
            "AuthenticationEnabled": bool(password),
            "RegisteredUsers": {"wetread": password or ""},
        } | more
        self._login = {"Authorization": f"Basic {b64encode(f'wetread:{password}'.encode()).decode()}"}
        self.url = f"http://{HOST}:{self.http_port}"
        (folder / "orthanc.json").write_text(json.dumps(settings))
        command = [program("Orthanc", "orthanc"), folder / "orthanc.json"]
        super().__init__(command, lambda: self.json("/system"), env=os.environ | {"TCP_NODELAY": "1"})
        self.destination = f'[[destinations]]\nname = "pacs"\nae_title = "PACS"\nhost = "{HOST}"\nport = {self.port}\n'

    def _get(self, path):
        return http_get(self.url + path, self._login)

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


def dcmtk(name):
    """pynetdicom installs scripts of the same names, so DCMTK's are found by way of a sibling."""
    return Path(program("dsrdump", "dcmtk")).with_name(name)


@contextmanager
def storescp(*options, cwd=None):
    """Gives its port. It cannot bind one address, so it is handed each connection as inetd would."""

    class Handler(BaseRequestHandler):
        def handle(self):
            quiet = {"stdout": subprocess.DEVNULL, "env": os.environ | {"TCP_NODELAY": "1"}}
            subprocess.run([dcmtk("storescp"), "--inetd", *options], stdin=self.request, cwd=cwd, **quiet)

    with ThreadingTCPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def storescu(port, *paths, called="WETREAD", calling="MODALITY", options=()):
    command = [dcmtk("storescu"), "-R", "-aec", called, "-aet", calling, *options, HOST, str(port), *paths]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"TCP_NODELAY": "1"})
