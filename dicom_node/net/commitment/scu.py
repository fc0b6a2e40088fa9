"""Asking an archive for commitment: an N-ACTION (PS3.4 section J.3.2)."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from pydicom import Dataset
from pydicom.uid import UID
from pynetdicom import Association, evt
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from dicom_node.dataset.encoding import fill
from dicom_node.errors import PeerError
from dicom_node.net import deadlines
from dicom_node.net.commitment.answers import PUSH_MODEL, CommitmentAnswer, on_report
from dicom_node.net.peers import Peer, limited

LINGER_SECONDS = 3.0
"""How long the association stays open for an answer on it. A later answer comes to the listener."""
_INSTANCE = UID("1.2.840.10008.1.20.1.1")
"""The well-known SOP instance."""
_REQUEST_COMMITMENT = 1


@contextmanager
def associated(peer: Peer, calling_ae: str) -> Iterator[Association]:
    """An association for Storage Commitment. Raises PeerError if the peer is away, or does not offer it."""
    with peer.associated(calling_ae, [PUSH_MODEL]) as association:
        if not association.is_established:
            raise PeerError(f"{peer} does not offer Storage Commitment")
        yield association


def request(
    association: Association,
    transaction_uid: str,
    objects: Iterable[tuple[str, str]],
    keep: Callable[[CommitmentAnswer], None],
) -> None:
    """Ask for commitment to objects, each a SOP class and an instance. Raises PeerError unless the request is taken.

    `keep` gets an answer that comes on this association.
    """
    responded = threading.Event()

    def on_answer(event: evt.Event) -> tuple[int, None]:
        response = on_report(event, keep)
        # The next PDU is our response. A release before it would make the archive answer again.
        association.bind(evt.EVT_PDU_SENT, lambda _: responded.set())
        return response

    association.bind(evt.EVT_N_EVENT_REPORT, on_answer)
    items = [fill(Dataset(), ReferencedSOPClassUID=one, ReferencedSOPInstanceUID=uid) for one, uid in objects]
    action = fill(Dataset(), TransactionUID=transaction_uid, ReferencedSOPSequence=items)
    title = association.acceptor.ae_title
    try:
        with limited(association, deadlines.ANSWER_SECONDS):
            status = association.send_n_action(action, _REQUEST_COMMITMENT, PUSH_MODEL, _INSTANCE)[0].Status
    except (RuntimeError, AttributeError) as error:  # It had aborted already, or gave no response.
        raise PeerError(f"{title} broke off the association, or did not respond in time") from error
    if code_to_category(status) not in (STATUS_SUCCESS, STATUS_WARNING):
        raise PeerError(f"{title} refused the request with status 0x{status:04X}")
    responded.wait(LINGER_SECONDS)
