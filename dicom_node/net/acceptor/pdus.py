"""Prepares a sender's PDUs (protocol data units, PS3.8 section 9.3) before pynetdicom decodes them.

pynetdicom holds a whole PDU in memory, whatever length it claims. It also refuses an association request for flaws
that do no harm. The functions here raise PeerError if the sender breaks the protocol, and OSError if the link fails.
"""

import struct
from collections.abc import Iterator
from io import BufferedIOBase

from pynetdicom.pdu import A_ASSOCIATE_RQ

from dicom_node.errors import PeerError
from dicom_node.net.commitment.answers import PUSH_MODEL

MAX_LENGTH = 2**20
"""The maximum PDU length that we announce (PS3.8 annex D.1). A longer P-DATA-TF PDU is read all the same."""
IS_COMMAND, IS_LAST = 0b01, 0b10
"""The bits of a fragment's message control header (PS3.8 annex E.2)."""

_MAX_FRAGMENT = 2**17
_PDU_HEADER = struct.Struct(">BxI")  # Type, length.
_ITEM_HEADER = struct.Struct(">BxH")  # Type, length.
_FRAGMENT_HEADER = struct.Struct(">IBB")  # Length of all that follows it, presentation context, control header.
_ASSOCIATE_RQ, _P_DATA_TF, _RELEASE_RQ, _ABORT = 0x01, 0x04, 0x05, 0x07
_APPLICATION_CONTEXT, _PRESENTATION_CONTEXT, _USER_INFORMATION = 0x10, 0x20, 0x50
_ABSTRACT_SYNTAX, _TRANSFER_SYNTAX, _MAXIMUM_LENGTH, _ROLE_SELECTION = 0x30, 0x40, 0x51, 0x54
_VERSION_1 = b"\0\1\0\0"
_COMMITMENT_ROLES = [
    struct.pack(">H", len(PUSH_MODEL)) + PUSH_MODEL.encode() + one for one in (b"\0\1", b"\1\0", b"\1\1")
]
"""The role selections that we use (PS3.7 annex D.3.3.4): those for Storage Commitment, as SCP, SCU or both."""


def bounded_pdus(stream: BufferedIOBase) -> Iterator[bytes]:
    """The PDUs of one connection: first the cleaned association request, then PDUs of at most one short fragment."""
    kind, length = _PDU_HEADER.unpack(_read(stream, _PDU_HEADER.size))
    if kind != _ASSOCIATE_RQ or length > MAX_LENGTH:
        raise PeerError("it did not begin with an association request")
    yield _checked_request(_read(stream, length))
    while True:
        kind, length = _PDU_HEADER.unpack(_read(stream, _PDU_HEADER.size))
        if kind == _P_DATA_TF:
            yield from _split_data(stream, length)
        elif kind in (_RELEASE_RQ, _ABORT) and length == 4:
            _read(stream, length)
            yield _pdu(kind, bytes(length))  # pynetdicom fails on an abort's reason that it does not know.
        else:
            raise PeerError("it sent a PDU of an unexpected type or length")


def _split_data(stream: BufferedIOBase, pdu_length: int) -> Iterator[bytes]:
    """Read the body of one P-DATA-TF PDU (PS3.8 section 9.3.5), and give the same data as short PDUs."""
    while pdu_length > 0:
        item_length, context_id, control = _FRAGMENT_HEADER.unpack(_read(stream, _FRAGMENT_HEADER.size))
        size = item_length - 2
        pdu_length -= _FRAGMENT_HEADER.size + size
        if size < 0 or pdu_length < 0:
            raise PeerError("the lengths in a PDU do not add up")
        while size > _MAX_FRAGMENT:
            yield _data_pdu(context_id, control & ~IS_LAST, _read(stream, _MAX_FRAGMENT))
            size -= _MAX_FRAGMENT
        yield _data_pdu(context_id, control, _read(stream, size))


def _checked_request(body: bytes) -> bytes:
    """The cleaned request. It is decoded once on trial, since an error in pynetdicom's own thread gives no answer."""
    try:
        request = _cleaned_request(body)
        trial = A_ASSOCIATE_RQ()
        trial.decode(request)
        trial.to_primitive()
    except Exception as error:  # pynetdicom's errors are of many types.
        raise PeerError("its association request cannot be parsed") from error
    return request


def _cleaned_request(body: bytes) -> bytes:
    """An A-ASSOCIATE-RQ PDU (PS3.8 section 9.3.2) with only the parts that we use, so a flaw in another cannot matter.

    The standard asks an acceptor to ignore what it does not know (PS3.8 annex D.2).
    """
    called, calling, items = body[4:20], body[20:36], body[68:]
    parts = [_VERSION_1, _padded_with_spaces(called), _padded_with_spaces(calling), bytes(32)]
    maximum_length = bytes(4)  # No limit, unless the sender states one.
    roles = b""
    for kind, content in _items(items):
        if kind == _APPLICATION_CONTEXT:
            parts.append(_item(kind, content))
        elif kind == _PRESENTATION_CONTEXT:
            context_id, sub_items = content[:4], _items(content[4:])
            syntaxes = [_item(*one) for one in sub_items if one[0] in (_ABSTRACT_SYNTAX, _TRANSFER_SYNTAX)]
            parts.append(_item(kind, context_id + b"".join(syntaxes)))
        elif kind == _USER_INFORMATION:
            maximum_length = dict(_items(content)).get(_MAXIMUM_LENGTH, maximum_length)
            selected = {one for sub_kind, one in _items(content) if sub_kind == _ROLE_SELECTION}
            roles = next((_item(_ROLE_SELECTION, one) for one in _COMMITMENT_ROLES if one in selected), roles)
    parts.append(_item(_USER_INFORMATION, _item(_MAXIMUM_LENGTH, maximum_length) + roles))
    return _pdu(_ASSOCIATE_RQ, b"".join(parts))


def _padded_with_spaces(title: bytes) -> bytes:
    """Some senders end an AE title with NUL, like a string in C."""
    return title.partition(b"\0")[0].ljust(16)


def _items(content: bytes) -> Iterator[tuple[int, bytes]]:
    """The type and the content of each item in a row of items."""
    end = 0
    while end < len(content):
        kind, length = _ITEM_HEADER.unpack_from(content, end)
        start = end + _ITEM_HEADER.size
        end = start + length
        if end > len(content):
            raise ValueError("an item is cut short")
        yield kind, content[start:end]


def _item(kind: int, content: bytes) -> bytes:
    return _ITEM_HEADER.pack(kind, len(content)) + content


def _pdu(kind: int, body: bytes) -> bytes:
    return _PDU_HEADER.pack(kind, len(body)) + body


def _data_pdu(context_id: int, control: int, fragment: bytes) -> bytes:
    pdu_header = _PDU_HEADER.pack(_P_DATA_TF, _FRAGMENT_HEADER.size + len(fragment))
    return pdu_header + _FRAGMENT_HEADER.pack(len(fragment) + 2, context_id, control) + fragment


def _read(stream: BufferedIOBase, size: int) -> bytes:
    content = stream.read(size)
    if len(content) < size:
        raise PeerError("it closed the connection")
    return content
