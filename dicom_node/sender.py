"""The C-STORE and C-ECHO user."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from io import BytesIO

from pydicom import Dataset, dcmread
from pynetdicom import Association
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from dicom_node.errors import PeerError, RefusedError
from dicom_node.header import INHERITED_TEXT
from dicom_node.peers import Peer


@dataclass(frozen=True)
class Channel:
    """An open way to a destination."""

    classes: Collection[str]
    """Those that it takes, of those that were asked for."""
    store: Callable[[bytes], str]
    """From a file's bytes to the answer."""


def echo(peer: Peer, calling_ae: str) -> None:
    with peer.associated(calling_ae, [Verification]) as association:
        if not association.is_established or association.send_c_echo().get("Status") != 0:
            raise PeerError(f"{peer} did not answer C-ECHO with success")


@contextmanager
def storing(peer: Peer, calling_ae: str, sop_classes: Collection[str]) -> Iterator[Channel]:
    with peer.associated(calling_ae, sop_classes) as association:
        accepted = {str(context.abstract_syntax) for context in association.accepted_contexts}
        yield Channel(accepted, partial(_store, association, peer))


def _store(association: Association, peer: Peer, content: bytes) -> str:
    try:
        status = association.send_c_store(_with_its_bytes(dcmread(BytesIO(content)))).Status
    except (RuntimeError, AttributeError) as error:  # Aborted before the request; no answer to it.
        raise PeerError(f"{peer} broke off the association") from error
    if code_to_category(status) not in (STATUS_SUCCESS, STATUS_WARNING):
        raise RefusedError(f"{peer} answered with status 0x{status:04X}")
    return f"0x{status:04X}"


def _with_its_bytes(dataset: Dataset) -> Dataset:
    """For another transfer syntax pydicom would decode the patient's ID and name, which spoils a misdeclared one."""
    for holder in (dataset, *dataset.get("IssuerOfPatientIDQualifiersSequence", ())):
        for keyword in INHERITED_TEXT:
            if keyword in holder:
                stored = holder.get_item(keyword)
                holder.add_new(keyword, stored.VR, stored.value)
    return dataset
