"""The C-STORE and C-ECHO user."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from io import BytesIO

from pydicom import dcmread
from pynetdicom import Association
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from dicom_node.dataset.encoding import as_implicit_vr
from dicom_node.errors import InterruptedStoreError, NoRoomError, PeerError, RefusedError
from dicom_node.net import deadlines
from dicom_node.net.peers import Peer, limited

DUPLICATE_INSTANCE = 0x0111
"""PS3.7 annex C: the peer has the object already."""
OUT_OF_RESOURCES = range(0xA700, 0xA800)


@dataclass(frozen=True)
class Channel:
    """An open way to a destination."""

    classes: Collection[str]
    """Those that it takes, of those that were asked for."""
    store: Callable[[bytes], str]
    """From a file's bytes to the answer."""


def echo(peer: Peer, calling_ae: str) -> None:
    with peer.associated(calling_ae, [Verification]) as association, limited(association, deadlines.ANSWER_SECONDS):
        if not association.is_established or association.send_c_echo().get("Status") != 0:
            raise PeerError(f"{peer} did not answer C-ECHO with success")


@contextmanager
def storing(peer: Peer, calling_ae: str, sop_classes: Collection[str]) -> Iterator[Channel]:
    with peer.associated(calling_ae, sop_classes) as association:
        accepted = {str(context.abstract_syntax) for context in association.accepted_contexts}
        yield Channel(accepted, partial(_store, association, peer))


def _store(association: Association, peer: Peer, content: bytes) -> str:
    if not association.is_established:
        raise PeerError(f"{peer} broke off the association")
    dataset = dcmread(BytesIO(content))
    context = next(one for one in association.accepted_contexts if one.abstract_syntax == dataset.SOPClassUID)
    if context.transfer_syntax[0].is_implicit_VR:
        dataset = dcmread(BytesIO(as_implicit_vr(content)))
    association.dimse_timeout = association.network_timeout = seconds = deadlines.seconds_to_send(len(content))
    try:
        with limited(association, seconds):
            status = association.send_c_store(dataset).Status
    except (RuntimeError, AttributeError) as error:  # Aborted before the request; no answer to it.
        raise InterruptedStoreError(f"{peer} broke off the association, or did not answer in time") from error
    if status != DUPLICATE_INSTANCE and code_to_category(status) not in (STATUS_SUCCESS, STATUS_WARNING):
        refusal = NoRoomError if status in OUT_OF_RESOURCES else RefusedError
        raise refusal(f"{peer} answered with status 0x{status:04X}")
    return f"0x{status:04X}"
