"""Our user (SCU) of C-STORE and C-ECHO (PS3.4 annexes B and A; PS3.7 sections 9.1.1 and 9.1.5)."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from io import BytesIO

from pydicom import dcmread
from pynetdicom import Association
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from dicom_node.dataset.encoding import as_implicit_vr
from dicom_node.errors import InterruptedStoreError, NoRoomError, PeerError, RefusedError, UnsendableError
from dicom_node.net import deadlines
from dicom_node.net.peers import PROPOSED_SYNTAXES, Peer, limited

DUPLICATE_INSTANCE = 0x0111
"""The status which says that the peer has the object already (PS3.7 annex C)."""
OUT_OF_RESOURCES = range(0xA700, 0xA800)
"""The statuses which say that the peer has no room (PS3.4 section B.2.3)."""


@dataclass(frozen=True)
class Channel:
    """An open connection to a destination, whatever the protocol."""

    classes: Collection[str]
    """The SOP classes that the destination accepts, out of those that we proposed."""
    store: Callable[[bytes], str]
    """Sends the bytes of one DICOM file and returns the answer in words. It raises if the object is not stored."""


def echo(peer: Peer, calling_ae: str) -> None:
    """Send a C-ECHO. Raises PeerError unless the peer answers with success."""
    with peer.associated(calling_ae, [Verification]) as association, limited(association, deadlines.ANSWER_SECONDS):
        if not association.is_established or association.send_c_echo().get("Status") != 0:
            raise PeerError(f"{peer} did not answer C-ECHO with success")


@contextmanager
def storing(
    peer: Peer, calling_ae: str, sop_classes: Collection[str], compressed: Mapping[str, str] | None = None
) -> Iterator[Channel]:
    """A channel that sends by C-STORE, over one association that lasts as long as the `with` block.

    `compressed` gives the transfer syntax of each class whose objects may be compressed.
    """
    with peer.associated(calling_ae, sop_classes, compressed=compressed) as association:
        accepted = {str(context.abstract_syntax) for context in association.accepted_contexts}
        yield Channel(accepted, partial(_store, association, peer))


def _store(association: Association, peer: Peer, content: bytes) -> str:
    """Send one object and return its status. A warning, or a duplicate, counts as stored."""
    if not association.is_established:
        raise PeerError(f"{peer} broke off the association")
    dataset = dcmread(BytesIO(content))
    syntax, contexts = dataset.file_meta.TransferSyntaxUID, association.accepted_contexts
    accepted = {one.transfer_syntax[0] for one in contexts if one.abstract_syntax == dataset.SOPClassUID}
    if syntax not in accepted:
        if syntax.is_compressed or accepted.isdisjoint(PROPOSED_SYNTAXES):
            raise UnsendableError(f"{peer} does not accept {dataset.SOPClassUID.name} in {syntax.name}")
        dataset = dcmread(BytesIO(as_implicit_vr(content)))
    seconds = deadlines.seconds_to_send(len(content))
    association.dimse_timeout = association.network_timeout = seconds
    try:
        with limited(association, seconds):
            status = association.send_c_store(dataset).Status
    except (RuntimeError, AttributeError) as error:  # It had aborted already, or gave no answer.
        raise InterruptedStoreError(f"{peer} broke off the association, or did not answer in time") from error
    if status != DUPLICATE_INSTANCE and code_to_category(status) not in (STATUS_SUCCESS, STATUS_WARNING):
        refusal = NoRoomError if status in OUT_OF_RESOURCES else RefusedError
        raise refusal(f"{peer} answered with status 0x{status:04X}")
    return f"0x{status:04X}"
