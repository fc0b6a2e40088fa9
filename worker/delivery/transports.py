"""The ways to a destination: C-STORE, STOW-RS or a folder, chosen by its settings."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path
from ssl import SSLContext

from dicom_node.dataset.files import parse_header
from dicom_node.errors import InterruptedStoreError, NoRoomError, RefusedError
from dicom_node.net.peers import Peer
from dicom_node.net.storage_scu import Channel, storing
from dicom_node.net.stow import WebPeer
from dicom_node.results.recasting import COMPRESSED_SYNTAXES, uncompressed
from worker.settings.destinations import Destination
from worker.settings.sections import Tls
from worker.storage import atomic


@contextmanager
def open_channel(destination: Destination, calling_ae: str, classes: Collection[str]) -> Iterator[Channel]:
    """A connection to the destination, for a `with` block, that offers to send objects of these SOP classes."""
    if destination.folder:
        yield Channel(classes, partial(_write, destination.folder))
    elif destination.url:
        yield Channel(classes, partial(_store_or_uncompress, web_peer_of(destination).store))
    else:
        compressed = COMPRESSED_SYNTAXES if destination.compressed else None
        with storing(peer_of(destination), calling_ae, classes, compressed) as channel:
            yield Channel(channel.classes, partial(_store_or_uncompress, channel.store))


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


def _store_or_uncompress(store: Callable[[bytes], str], content: bytes) -> str:
    """Send an object. If it is compressed and the archive refuses it, send it uncompressed at once."""
    try:
        return store(content)
    except (InterruptedStoreError, NoRoomError):
        raise
    except RefusedError:
        if (plain := uncompressed(content)) == content:
            raise
    return f"{store(plain)}, uncompressed"


def _write(target: Path, content: bytes) -> str:
    atomic.write(target / f"{parse_header(BytesIO(content)).SOPInstanceUID}.dcm", content)
    return "written"
