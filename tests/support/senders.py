"""Senders for the listener's tests: pynetdicom's, and one that sends the bytes that it is given."""

import socket
import struct
from contextlib import suppress
from io import BytesIO

from pydicom import Dataset, uid
from pynetdicom import AE
from pynetdicom.dsutils import decode, encode

from tests.support.servers import HOST

CR = uid.ComputedRadiographyImageStorage
ACCEPTED, DATA, RELEASED, ABORTED = 2, 4, 6, 7
"""Types of PDU."""


def associate(listener, sop_class=CR, syntaxes=(uid.ExplicitVRLittleEndian,)):
    ae = AE("MODALITY")
    ae.add_requested_context(sop_class, list(syntaxes))
    return ae.associate(HOST, listener.port, ae_title="WETREAD")


def pdu(kind, body):
    return struct.pack(">BxI", kind, len(body)) + body


def item(kind, content):
    return struct.pack(">BxH", kind, len(content)) + content


def request(called=b"WETREAD", calling=b"MODALITY", extra=b"", in_context=b"", user=None):
    """An association request whose context 1 is CR in Explicit VR."""
    if user is None:
        user = item(0x51, struct.pack(">I", 16384)) + item(0x52, b"1.2.3")
    context = b"\1\0\0\0" + item(0x30, CR.encode()) + item(0x40, uid.ExplicitVRLittleEndian.encode()) + in_context
    items = item(0x10, b"1.2.840.10008.3.1.1.1") + extra + item(0x20, context) + item(0x50, user)
    return pdu(1, b"\0\1\0\0" + called.ljust(16) + calling.ljust(16) + bytes(32) + items)


def fragment(content, command=False, last=True, context=1):
    """A P-DATA-TF PDU of one fragment."""
    return pdu(DATA, struct.pack(">IBB", len(content) + 2, context, command + 2 * last) + content)


def command(**changes):
    """The PDU of a C-STORE request's command set. An element given as None is left out."""
    usual = {"AffectedSOPClassUID": CR, "CommandField": 1, "MessageID": 1, "Priority": 0, "CommandDataSetType": 1}
    elements = usual | {"AffectedSOPInstanceUID": "1.2.3"} | changes
    command_set = Dataset()
    command_set.update({keyword: value for keyword, value in elements.items() if value is not None})
    return fragment(encode(command_set, True, True), command=True)


def data_set(dataset):
    return encode(dataset, False, True)


class RawSender:
    """A connection to the listener, for the length of a `with` block."""

    def __init__(self, listener):
        self.link = socket.create_connection((HOST, listener.port), timeout=120)
        self._stream = self.link.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stream.close()
        self.link.close()

    def ask(self, content):
        """Send bytes, and return the type of the next PDU, or None if the connection closes."""
        with suppress(ConnectionError):
            self.link.sendall(content)
        with suppress(ConnectionError):
            if header := self._stream.read(6):
                kind, length = struct.unpack(">BxI", header)
                self._body = self._stream.read(length)
                return kind
        return None

    def status(self, content):
        """Send bytes, and return the status in the response."""
        assert self.ask(content) == DATA
        return decode(BytesIO(self._body[6:]), True, True).Status
