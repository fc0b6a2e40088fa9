"""pynetdicom's association, changed so that it streams objects to disk and waits without polling.

An association has two threads. One negotiates and ends it. The other, the DUL (DICOM upper layer) thread, runs the
state machine of PS3.8 section 9.2. Here that thread also answers each request before it reads on, so a sender that
does not wait for its answers cannot pile objects up.
"""

import socket
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from pydicom import Dataset
from pydicom.uid import UID
from pynetdicom import AE, Association
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dimse_messages import C_ECHO_RQ, C_STORE_RQ, N_EVENT_REPORT_RQ, DIMSEMessage
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.pdu_primitives import P_DATA
from pynetdicom.service_class import StorageServiceClass, VerificationServiceClass
from pynetdicom.service_class_n import StorageCommitmentServiceClass
from pynetdicom.transport import AddressInformation, AssociationSocket

from dicom_node.dataset.encoding import file_start
from dicom_node.errors import PeerError
from dicom_node.net.acceptor.pdus import IS_COMMAND, IS_LAST, MAX_LENGTH
from dicom_node.net.acceptor.uploads import Upload
from dicom_node.net.commitment.answers import PUSH_MODEL

_MAX_COMMAND_BYTES = 2**16
_MAX_REPORT_BYTES = 2**20
_UNRECOGNISED_OPERATION = 0x0211
"""A status of PS3.7 annex C."""
_AWAITING_REQUEST, _ESTABLISHED, _INVALID_PDU = "Sta2", "Sta6", "Evt19"
"""Two states and an event of the state machine."""


class StreamingAssociation(Association):
    """The accepting side of one association. A C-STORE handler finds the request's object in `upload`."""

    def __init__(self, ae: AE, link: socket.socket, pdus: Iterator[bytes], new_upload: Callable[[], Upload]) -> None:
        super().__init__(ae, "acceptor")
        self.upload: Upload | None = None
        self.failure: Exception | None = None
        self.new_upload = new_upload
        self.network_timeout = None  # It would count our own time as the sender's silence. The link has a timeout.
        self.acceptor.maximum_length = MAX_LENGTH
        self.acceptor.address_info = AddressInformation.from_tuple(link.getsockname())
        self.requestor.address_info = AddressInformation.from_tuple(link.getpeername())
        self.dimse = _StreamingDimse(self)
        self.dul.daemon = True
        self.set_socket(_BlockingSocket(self, link, pdus))

    def serve(self) -> None:
        """Run the association to its end in this thread. Unless it was released or rejected, raise the cause."""
        try:
            self.run()
        except Exception as error:  # pynetdicom's errors are of many types.
            self.abort()
            raise PeerError("its association request cannot be negotiated") from error
        finally:
            self.dul.join()
            self.close_upload()
        if not (self.is_released or self.is_rejected):
            raise self.failure or PeerError("it aborted")

    def fail(self, error: Exception) -> None:
        """Have the state machine abort the association. For the DUL thread, in which `abort` would never return."""
        self.failure = error
        self.dul.event_queue.put(_INVALID_PDU)

    def close_upload(self) -> None:
        """Remove what is left of the current object's file."""
        if self.upload:
            self.upload.close()
        self.upload = None


class _BlockingSocket(AssociationSocket):
    """Gives pynetdicom PDUs that are already read and checked. It waits for the next, where pynetdicom would poll."""

    def __init__(self, association: StreamingAssociation, link: socket.socket, pdus: Iterator[bytes]) -> None:
        super().__init__(association, client_socket=link)
        self._association = association
        self._pdus = pdus
        self._unread = memoryview(b"")

    @property
    def ready(self) -> bool:
        """Whether there is a PDU to receive. The DUL thread asks only when it has nothing to send."""
        if not self._is_senders_turn():
            return False
        try:
            self._unread = memoryview(next(self._pdus))
        except (PeerError, OSError) as error:
            self._association.fail(error)
            return False
        return True

    def recv(self, nr_bytes: int) -> memoryview:  # type: ignore[override]
        """The next bytes of the PDU that is ready. A view is enough, since pynetdicom copies them at once."""
        content, self._unread = self._unread[:nr_bytes], self._unread[nr_bytes:]
        return content

    def _is_senders_turn(self) -> bool:
        if not self.event_queue.empty():
            return False
        state = self.assoc.dul.state_machine.current_state
        return state == _AWAITING_REQUEST or (state == _ESTABLISHED and self.assoc.is_established)


class _StreamingDimse(DIMSEServiceProvider):
    """Receives messages (PS3.7 section 6.3): a command set in memory, then any data set into an upload.

    pynetdicom's own holds a command set of any length, and streams only by a process-wide switch, to another folder.
    """

    def __init__(self, association: StreamingAssociation) -> None:
        super().__init__(association)
        self._association = association
        self._message = DIMSEMessage()
        self._expects_data = False

    def get_msg(self, block: bool = False) -> tuple[None, None]:
        """No message is ever queued. So the association's own thread sleeps here, until a release or an abort."""
        news = self.dul.to_user_queue
        with news.not_empty:
            news.not_empty.wait_for(lambda: news.queue, timeout=1)
        return None, None

    def receive_primitive(self, primitive: P_DATA) -> None:
        """Take the one fragment of a PDU, and answer the request if it is now whole."""
        ((context_id, fragment),) = primitive.presentation_data_value_list
        try:
            if fragment[0] & IS_COMMAND:
                is_whole = self._receive_command(primitive, context_id)
            else:
                is_whole = self._receive_data(fragment)
            if is_whole:
                self._answer()
                self._association.close_upload()
                self._message, self._expects_data = DIMSEMessage(), False
        except (PeerError, OSError) as error:
            self._association.fail(error)
        except Exception:  # The libraries' errors are of many types, and their texts can quote values.
            self._association.fail(PeerError("its command cannot be parsed"))

    def _receive_command(self, primitive: P_DATA, context_id: int) -> bool:
        message, context = self._message, self.assoc._accepted_cx.get(context_id)
        if self._expects_data:
            raise PeerError("it did not finish an object")
        if context is None:
            raise PeerError("it sent data with no valid command")
        is_whole = message.decode_msg(primitive, self.assoc)
        if message.encoded_command_set.getbuffer().nbytes > _MAX_COMMAND_BYTES:
            raise PeerError("its command is too long")
        if message.context_id is None:  # More of the command set is to come.
            return False
        command = message.command_set
        if not (isinstance(command.AffectedSOPClassUID, UID) and isinstance(command.MessageID, int)):
            raise PeerError("its command cannot be parsed")
        self._expects_data = not is_whole
        if self._expects_data and isinstance(message, C_STORE_RQ):
            instance_uid = command.get("AffectedSOPInstanceUID", "")
            self._association.upload = upload = self._association.new_upload()
            upload.write(file_start(command.AffectedSOPClassUID, instance_uid, context.transfer_syntax[0]))
        return is_whole

    def _receive_data(self, fragment: bytes) -> bool:
        if not self._expects_data:
            raise PeerError("it sent data with no valid command")
        if self._association.upload:
            self._association.upload.write(memoryview(fragment)[1:])
        elif self._is_commitment_answer():  # The data set of any other request is dropped.
            assert self._message.data_set
            self._message.data_set.write(fragment[1:])
            if self._message.data_set.tell() > _MAX_REPORT_BYTES:
                raise PeerError("its answer on Storage Commitment is too long")
        return bool(fragment[0] & IS_LAST)

    def _is_commitment_answer(self) -> bool:
        message: Any = self._message
        context = self.assoc._accepted_cx[message.context_id]
        return isinstance(message, N_EVENT_REPORT_RQ) and context.abstract_syntax == PUSH_MODEL

    def _answer(self) -> None:
        """The command chooses the service. pynetdicom would choose by the SOP class, and knows no private one."""
        message: Any = self._message
        context = self.assoc._accepted_cx[message.context_id]
        if isinstance(message, C_STORE_RQ):
            StorageServiceClass(self.assoc).SCP(_store_request(message.command_set), context)
            return
        request = message.message_to_primitive()
        if isinstance(message, C_ECHO_RQ):
            VerificationServiceClass(self.assoc).SCP(request, context)
            return
        if self._is_commitment_answer():
            StorageCommitmentServiceClass(self.assoc).SCP(request, context)
            return
        response = type(request)()
        response.MessageIDBeingRespondedTo, response.Status = request.MessageID, _UNRECOGNISED_OPERATION
        response.AffectedSOPClassUID = request.AffectedSOPClassUID
        self.send_msg(response, message.context_id)


def _store_request(command: Dataset) -> C_STORE:
    """A C-STORE request with only what its response repeats, so that a flaw in another part loses no object."""
    request = C_STORE()
    request.MessageID, request.AffectedSOPClassUID = command.MessageID, command.AffectedSOPClassUID
    with suppress(TypeError, ValueError):  # The response may leave it out (PS3.7 section 9.1.1).
        request.AffectedSOPInstanceUID = command.get("AffectedSOPInstanceUID")
    return request
