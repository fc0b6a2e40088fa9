"""`wetread demo`: a real film through the real daemon, to and from a stand-in PACS, in a temporary folder."""

import os
import queue
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path

from pydicom import Dataset, uid
from pynetdicom import AE, evt

from dicom_node.errors import PeerError
from dicom_node.net.peers import Peer
from dicom_node.net.storage_scp import SUCCESS
from dicom_node.net.storage_scu import echo, storing
from worker.errors import UnavailableError
from worker.settings import PREFIX

_HOST = "127.0.0.1"
_SITES_OWN = f"(?i){PREFIX}(?!BACKBONES_DIR)"
_PATIENCE_SECONDS = 900
"""The first run downloads the backbone."""
_SETTINGS = """\
data_dir = "data"
log_level = "warning"
listener = {{ port = {port}, quiet_seconds = 1, allowed_callers = ["PACS"] }}
monitor = {{ port = {monitor} }}
destinations = [{{ name = "pacs", ae_title = "PACS", host = "{host}", port = {pacs_port} }}]
"""


def run_demo() -> None:
    """Start a daemon and a stand-in PACS, send one chest film, and print what comes back and what was recorded."""
    film = (files("data_store") / "data" / "RG1_UNCR.dcm").read_bytes()
    with tempfile.TemporaryDirectory(prefix="wetread-demo-") as folder, _pacs() as (pacs_port, inbox):
        with socket.create_server((_HOST, 0)) as probe, socket.create_server((_HOST, 0)) as other:
            wetread, monitor = Peer("WETREAD", _HOST, probe.getsockname()[1]), other.getsockname()[1]
        config = Path(folder) / "wetread.toml"
        config.write_text(_SETTINGS.format(host=_HOST, port=wetread.port, pacs_port=pacs_port, monitor=monitor))
        _say(f"Starting wetread on port {wetread.port} and a stand-in PACS on port {pacs_port}.")
        with _wetread(config, "serve") as daemon:
            for _ in _while_alive(daemon):
                with suppress(PeerError):
                    echo(wetread, "PACS")
                    break
            with storing(wetread, "PACS", [uid.ComputedRadiographyImageStorage]) as channel:
                _say(f"Sent the chest film RG1 by C-STORE: status {channel.store(film)}. Waiting for the model.")
            for _ in _while_alive(daemon):
                if inbox.qsize() == 4:
                    break
        text, coded, draft, maps = sorted((inbox.get() for _ in range(4)), key=lambda document: document.SeriesNumber)
        _say(f"\nThe PACS received a {text.SOPClassUID.name} for patient {text.PatientID}:\n")
        for line in _lines(text):
            _say(line)
        _say(f"\nand the same scores for machines, in a {coded.SOPClassUID.name} (TID 1500),")
        _say(f"and a heat map of each flagged finding, as a Secondary Capture of {maps.Columns} x {maps.Rows} pixels.")
        _say("\nIt also received a draft report:\n")
        for line in _lines(draft):
            _say(line)
        _say("\nThe audit record:\n")
        for arguments in (["show", text.StudyInstanceUID], ["verify"]):
            with _wetread(config, "audit", *arguments) as command:
                if command.wait():
                    raise UnavailableError("the audit record did not verify")


@contextmanager
def _pacs() -> Iterator[tuple[int, "queue.Queue[Dataset]"]]:
    """A stand-in PACS, for a `with` block. Gives its port, and the queue of the objects that it receives."""
    inbox: queue.Queue[Dataset] = queue.Queue()

    def receive(event: evt.Event) -> int:
        inbox.put(event.dataset)
        return SUCCESS

    ae = AE("PACS")
    for sop_class in (uid.BasicTextSRStorage, uid.ComprehensiveSRStorage, uid.SecondaryCaptureImageStorage):
        ae.add_supported_context(sop_class)
    server = ae.start_server((_HOST, 0), block=False, evt_handlers=[(evt.EVT_C_STORE, receive)])
    assert server is not None
    try:
        yield server.server_address[1], inbox
    finally:
        ae.shutdown()


@contextmanager
def _wetread(config: Path, *arguments: str) -> Iterator["subprocess.Popen[bytes]"]:
    """Run a `wetread` command as a child process, for a `with` block."""
    # A site's own variables would send the demo's patient to its real database or PACS.
    environment = {name: value for name, value in os.environ.items() if not re.match(_SITES_OWN, name)}
    command = [sys.executable, "-P", "-m", "worker", *arguments, f"--config={config}"]
    with subprocess.Popen(command, env=environment) as process:
        try:
            yield process
        finally:
            process.terminate()


def _while_alive(daemon: "subprocess.Popen[bytes]") -> Iterator[None]:
    """Yield now and then while the daemon runs. Raises if it ends, or if the demo takes too long."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while daemon.poll() is None and time.monotonic() < deadline:
        yield
        time.sleep(0.2)
    raise UnavailableError("the demo's daemon gave no result")


def _lines(container: Dataset) -> Iterator[str]:
    for item in container.ContentSequence:
        if item.ValueType == "CONTAINER":
            yield f"  {item.ConceptNameCodeSequence[0].CodeMeaning}"
            yield from (f"    {line.TextValue}" for line in item.ContentSequence)


def _say(line: str) -> None:
    print(line, flush=True)
