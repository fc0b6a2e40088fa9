"""The demo's installation: a daemon in a temporary folder, with a stand-in PACS."""

import os
import queue
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from pydicom import Dataset, uid
from pynetdicom import AE, evt

from dicom_node.errors import PeerError
from dicom_node.net.peers import Peer
from dicom_node.net.storage_scp import SUCCESS
from dicom_node.net.storage_scu import echo, storing
from worker.errors import UnavailableError
from worker.processes.supervisor import COMMAND
from worker.settings import PREFIX

REFUSED_PATIENT = "DEMO-REFUSED"
"""The stand-in PACS refuses the results of the patient with this ID."""
SITES_OWN = re.compile(f"{PREFIX}(?!BACKBONES_DIR)", re.IGNORECASE)
"""The names of a site's own variables. They would send the demo's patients to its real database or PACS."""

_HOST = "127.0.0.1"
_CANNOT_UNDERSTAND = 0xC000
_PATIENCE_SECONDS = 900
"""The first run downloads the backbone."""
_SETTINGS = """\
data_dir = "data"
log_level = "{log_level}"
listener = {{ port = {port}, quiet_seconds = 1, allowed_callers = ["PACS"] }}
monitor = {{ port = {monitor} }}
console = {{ enabled = {enabled}, port = {console}, idle_minutes = 720 }}
destinations = [{{ name = "pacs", ae_title = "PACS", host = "{host}", port = {pacs_port} }}]
"""


@dataclass(frozen=True)
class DemoSite:
    """A running daemon, and what its stand-in PACS has received."""

    config: Path
    listener: Peer
    daemon: "subprocess.Popen[bytes]"
    inbox: "queue.Queue[Dataset]"

    def send(self, content: bytes) -> object:
        """Send a radiograph's file as the PACS would, and return the status."""
        with storing(self.listener, "PACS", [uid.ComputedRadiographyImageStorage]) as channel:
            return channel.store(content)

    def wait_until(self, condition: Callable[[], bool]) -> None:
        """Wait for something. Raises if the daemon ends, or if it takes too long."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self.daemon.poll() is None and time.monotonic() < deadline:
            with suppress(PeerError):  # The listener is not up yet.
                if condition():
                    return
            time.sleep(0.2)
        raise UnavailableError("the demo's daemon gave no result")

    def stop(self) -> None:
        """End the daemon, and keep its data."""
        self.daemon.terminate()
        self.daemon.wait()


def demo_film() -> bytes:
    """The file of the chest film RG1, from the DICOM committee's samples."""
    return (files("data_store") / "data" / "RG1_UNCR.dcm").read_bytes()


@contextmanager
def demo_site(with_console: bool) -> Iterator[DemoSite]:
    """A daemon that listens, for a `with` block. Nothing of it is left afterwards."""
    with tempfile.TemporaryDirectory(prefix="wetread-demo-") as folder, _pacs() as (pacs_port, inbox):
        with ExitStack() as probes:
            port, monitor, console = (
                probes.enter_context(socket.create_server((_HOST, 0))).getsockname()[1] for _ in range(3)
            )
        config, listener = Path(folder) / "wetread.toml", Peer("WETREAD", _HOST, port)
        ports = {"port": port, "monitor": monitor, "console": console, "pacs_port": pacs_port}
        # The console's demo has failures on purpose, and their warnings would only bury the link.
        log_level, enabled = ("error", "true") if with_console else ("warning", "false")
        config.write_text(_SETTINGS.format(host=_HOST, log_level=log_level, enabled=enabled, **ports))
        say(f"Starting wetread on port {port} and a stand-in PACS on port {pacs_port}.")
        with command(config, "serve") as daemon:
            site = DemoSite(config, listener, daemon, inbox)
            site.wait_until(lambda: _answers(listener))
            yield site


@contextmanager
def command(config: Path, *arguments: str) -> Iterator["subprocess.Popen[bytes]"]:
    """Run a `wetread` command as a child process, for a `with` block."""
    environment = {name: value for name, value in os.environ.items() if not SITES_OWN.match(name)}
    with subprocess.Popen([*COMMAND, *arguments, f"--config={config}"], env=environment) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.wait()  # After Ctrl-C, `with` would not wait, and the folder would go while it is in use.


def say(line: str) -> None:
    """Print a line at once, so that it keeps its place among the lines of child processes."""
    print(line, flush=True)


def _answers(listener: Peer) -> bool:
    echo(listener, "PACS")
    return True


@contextmanager
def _pacs() -> Iterator[tuple[int, "queue.Queue[Dataset]"]]:
    """A stand-in PACS, for a `with` block. Gives its port, and the queue of the objects that it receives."""
    inbox: queue.Queue[Dataset] = queue.Queue()

    def receive(event: evt.Event) -> int:
        if event.dataset.PatientID == REFUSED_PATIENT:
            return _CANNOT_UNDERSTAND
        inbox.put(event.dataset)
        return SUCCESS

    ae = AE("PACS")
    for sop_class in (
        uid.BasicTextSRStorage,
        uid.ComprehensiveSRStorage,
        uid.SecondaryCaptureImageStorage,
        uid.KeyObjectSelectionDocumentStorage,
    ):
        ae.add_supported_context(sop_class)
    server = ae.start_server((_HOST, 0), block=False, evt_handlers=[(evt.EVT_C_STORE, receive)])
    assert server is not None
    try:
        yield server.server_address[1], inbox
    finally:
        ae.shutdown()
