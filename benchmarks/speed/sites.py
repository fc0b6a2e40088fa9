"""The servers that the benchmarks send to, and a PACS for their results."""

import queue
import socket
import sys
import time
from contextlib import contextmanager

import psutil

from dicom_node.dataset.header import Header
from dicom_node.net.storage_scp import Listener, ListenerConfig
from tests.support.commands import WETREAD
from tests.support.servers import HOST, Server, free_port, storescu

SCRIPT = [sys.executable, "-W", "ignore", "-m", "benchmarks.speed.yardsticks.script"]


class Pacs:
    """A stand-in PACS that notes when each study's last SR arrives: the coded one or, if nothing was read, the text."""

    def __init__(self, folder):
        self._arrived = queue.Queue()
        self.port = Listener(ListenerConfig(HOST, 0, ["PACS"], [], 8, 60, 2**30, 0), folder, self._note).port

    def _note(self, arrival):
        header = Header.read(arrival.path)
        series = header.text("SeriesNumber")
        if series == "9002" or (series == "9001" and "not read" in header.text("SeriesDescription")):
            self._arrived.put((time.monotonic(), header.text("ManufacturerModelName")))

    def await_reports(self, count):
        """Wait for so many studies. Returns when the last arrived, and the name of its bundle."""
        return [self._arrived.get(timeout=600) for _ in range(count)][-1]


def send(port, paths, called="WETREAD", options=()):
    """Send files with storescu, and return the time at which it ended."""
    run = storescu(port, *paths, called=called, options=options)
    assert run.returncode == 0, f"storescu to {called} ended with {run.returncode}: {run.stdout}{run.stderr}"
    return time.monotonic()


@contextmanager
def _serving(command, port):
    with Server(command, lambda: socket.create_connection((HOST, port)).close() is None) as server:
        server.port = port
        yield server


def daemon(folder, pacs, settings="", command="serve", quiet=0):
    """A wetread daemon that delivers to `pacs`, running for the length of a `with` block."""
    port = free_port()
    config = folder / f"{port}.toml"
    config.write_text(
        f'data_dir = "data{port}"\nlistener = {{ port = {port}, quiet_seconds = {quiet} }}\n'
        f"monitor.port = {free_port()}\nconsole.port = {free_port()}\n"
        f'destinations = [{{ name = "pacs", ae_title = "PACS", host = "{HOST}", port = {pacs.port} }}]\n{settings}'
    )
    return _serving([WETREAD, command, "--config", config], port)


def child_of(site, command):
    """The process of a daemon that runs `work` or `console`."""
    return next(one for one in psutil.Process(site.process.pid).children() if command in one.cmdline())


def script(folder, pacs, *options):
    """A site's own script, running for the length of a `with` block."""
    port = free_port()
    return _serving([*SCRIPT, *options, "serve", str(port), str(pacs.port), folder], port)


def bare_listener(folder):
    """A bare pynetdicom listener, running for the length of a `with` block."""
    port, store = free_port(), folder / "bare"
    store.mkdir()
    return _serving([sys.executable, "-m", "benchmarks.speed.yardsticks.bare_listener", str(port), store], port)
