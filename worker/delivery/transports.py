"""The ways to a destination: C-STORE, STOW-RS, a folder or a message, chosen by its settings."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path

from dicom_node.dataset.files import parse_header
from dicom_node.errors import InterruptedStoreError, NoRoomError, RefusedError
from dicom_node.net.commitment import scu as commitment_scu
from dicom_node.net.peers import Peer
from dicom_node.net.storage_scu import Channel, echo, storing
from dicom_node.net.stow import WebPeer
from dicom_node.results.recasting import COMPRESSED_SYNTAXES, uncompressed
from worker.delivery.messages import formats
from worker.settings.destinations import Destination
from worker.storage import atomic


@contextmanager
def open_channel(destination: Destination, calling_ae: str, classes: Collection[str]) -> Iterator[Channel]:
    """A connection to the destination, for a `with` block, that offers to send objects of these SOP classes."""
    if destination.message_kind:
        yield Channel([destination.message_kind], partial(formats.of(destination).send, destination))
    elif destination.folder:
        yield Channel(classes, partial(_write, destination.folder))
    elif destination.url:
        yield Channel(classes, partial(_store_or_uncompress, web_peer_of(destination).store))
    else:
        compressed = COMPRESSED_SYNTAXES if destination.compressed else None
        with storing(peer_of(destination), calling_ae, classes, compressed) as channel:
            yield Channel(channel.classes, partial(_store_or_uncompress, channel.store))


def probe(destination: Destination, calling_ae: str) -> str:
    """Try a destination without sending a result, and say what was found. Raises if it cannot be used."""
    if destination.message_kind:
        return formats.of(destination).probe(destination)
    if destination.folder:
        destination.folder.mkdir(parents=True, exist_ok=True)
        atomic.try_writing(destination.folder)
        return f"{destination.folder} is writable"
    if destination.url:
        return web_peer_of(destination).probe()
    echo(peer := peer_of(destination), calling_ae)
    if not destination.storage_commitment:
        return f"{peer} answers C-ECHO"
    with commitment_scu.associated(peer, calling_ae):
        return f"{peer} answers C-ECHO, and offers Storage Commitment"


def peer_of(destination: Destination) -> Peer:
    """The DICOM node of a destination that has an AE title."""
    assert destination.ae_title
    assert destination.host
    assert destination.port
    return Peer(destination.ae_title, destination.host, destination.port, destination.tls_context())


def web_peer_of(destination: Destination) -> WebPeer:
    """The DICOMweb server of a destination that has a URL."""
    assert destination.url
    return WebPeer(destination.url, destination.authorization(), destination.tls_context())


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
