"""The ways to a destination: C-STORE, STOW-RS or a folder, chosen by its settings."""

from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from io import BytesIO
from pathlib import Path
from ssl import SSLContext

from dicom_node.dataset.files import parse_header
from dicom_node.net.peers import Peer
from dicom_node.net.storage_scu import Channel, storing
from dicom_node.net.stow import WebPeer
from worker.settings.destinations import Destination
from worker.settings.sections import Tls
from worker.storage import atomic


def open_channel(
    destination: Destination, calling_ae: str, classes: Collection[str]
) -> AbstractContextManager[Channel]:
    """A connection to the destination, for a `with` block, that offers to send objects of these SOP classes."""
    if destination.folder:
        return nullcontext(Channel(classes, partial(_write, destination.folder)))
    if destination.url:
        return nullcontext(Channel(classes, web_peer_of(destination).store))
    return storing(peer_of(destination), calling_ae, classes)


def peer_of(destination: Destination) -> Peer:
    """The DICOM node of a destination that has an AE title."""
    assert destination.ae_title
    assert destination.host
    assert destination.port
    return Peer(destination.ae_title, destination.host, destination.port, _tls(destination))


def web_peer_of(destination: Destination) -> WebPeer:
    """The DICOMweb server of a destination that has a URL."""
    assert destination.url
    tls = (destination.tls or Tls()).client() if destination.url.startswith("https://") else None
    return WebPeer(destination.url, destination.authorization(), tls)


def _tls(destination: Destination) -> SSLContext | None:
    return destination.tls.client() if destination.tls else None


def _write(target: Path, content: bytes) -> str:
    atomic.write(target / f"{parse_header(BytesIO(content)).SOPInstanceUID}.dcm", content)
    return "written"
