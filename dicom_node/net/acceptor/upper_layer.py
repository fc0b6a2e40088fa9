"""The accepting side of one association, on a blocking socket and in bounded memory.

pynetdicom codes the negotiation. Its own acceptor polls in two threads, and holds whatever length a PDU claims.
"""

import socket
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO

from pydicom import Dataset, filereader
from pydicom.uid import UID
from pynetdicom.pdu import A_ASSOCIATE_AC, A_ASSOCIATE_RQ
from pynetdicom.pdu_primitives import A_ASSOCIATE, ImplementationClassUIDNotification, MaximumLengthNotification

from dicom_node import IMPLEMENTATION_UID
from dicom_node.dataset.encoding import encoded
from dicom_node.errors import PeerError

MAX_PDU = 2**20
"""What we ask for. A longer data PDU is read all the same, in pieces of this size."""
_MAX_COMMAND = 2**16
_ASSOCIATE, _REJECT, _DATA, _RELEASE, _RELEASED, _ABORT = 1, 3, 4, 5, 6, 7
_NO_DATA_SET = 0x0101
_RESPONSE = 0x8000
_CLASS_NOT_SUPPORTED, _SYNTAX_NOT_SUPPORTED = 3, 4
_PDU, _PDV = struct.Struct(">BxI"), struct.Struct(">IBB")


@dataclass(frozen=True)
class Rejection:
    words: str
    result_source_reason: tuple[int, int, int]


UNKNOWN_CALLER = Rejection("the calling title is not allowed", (1, 1, 3))
UNKNOWN_TITLE = Rejection("the called title is not ours", (1, 1, 7))
TOO_MANY = Rejection("too many associations are open", (2, 3, 2))


@dataclass(frozen=True)
class Request:
    context: int
    syntax: UID
    command: Dataset
    data: Iterator[bytes] | None
    """To be read to its end before the answer."""


@dataclass(frozen=True)
class _Piece:
    context: int
    of_command: bool
    last: bool
    content: bytes


class Association:
    """Raises PeerError if the peer breaks off or breaks the protocol, and OSError if the link fails or times out."""

    def __init__(self, link: socket.socket) -> None:
        self._link, self._stream = link, link.makefile("rb", 2**14)
        self._syntaxes: dict[int | None, UID] = {}
        kind, length = _PDU.unpack(head := self._read(_PDU.size))
        if kind != _ASSOCIATE or length > MAX_PDU:
            raise PeerError("it did not begin with an association request")
        body, pdu = self._read(length), A_ASSOCIATE_RQ()
        try:
            pdu.decode(head + body)
            self._asked = pdu.to_primitive()
        except Exception as error:  # pynetdicom's errors are of many types.
            raise PeerError("its association request cannot be parsed") from error
        self.calling, self.called = self._asked.calling_ae_title.strip(), self._asked.called_ae_title.strip()

    def reject(self, rejection: Rejection) -> None:
        self._send(_REJECT, bytes((0, *rejection.result_source_reason)))

    def accept(self, supported: Callable[[UID], bool], preferred: tuple[UID, ...]) -> None:
        answer, length, us = A_ASSOCIATE(), MaximumLengthNotification(), ImplementationClassUIDNotification()
        contexts = self._asked.presentation_context_definition_list
        for context in contexts:
            syntax = next((syntax for syntax in preferred if syntax in context.transfer_syntax), None)
            if not (context.abstract_syntax and supported(context.abstract_syntax)):
                context.result = _CLASS_NOT_SUPPORTED
            elif syntax is None:
                context.result = _SYNTAX_NOT_SUPPORTED
            else:
                context.result, self._syntaxes[context.context_id] = 0, syntax
            context.transfer_syntax = [syntax or preferred[0]]
        length.maximum_length_received, us.implementation_class_uid = MAX_PDU, UID(IMPLEMENTATION_UID)
        answer.application_context_name = self._asked.application_context_name
        answer.calling_ae_title, answer.called_ae_title = self.calling, self.called
        answer.presentation_context_definition_results_list, answer.user_information = contexts, [length, us]
        self._link.sendall(A_ASSOCIATE_AC(answer).encode())

    def requests(self) -> Iterator[Request]:
        """Until the peer releases the association."""
        pieces, command = self._pieces(), b""
        for piece in pieces:
            command += piece.content
            if not piece.of_command or len(command) > _MAX_COMMAND or piece.context not in self._syntaxes:
                raise PeerError("it sent data with no valid command")
            if piece.last:
                parsed, command = _parsed(command), b""
                data = None if parsed.CommandDataSetType == _NO_DATA_SET else _data_set(pieces)
                yield Request(piece.context, self._syntaxes[piece.context], parsed, data)
        self._send(_RELEASED, bytes(4))

    def answer(self, request: Request, status: int, comment: str | None = None) -> None:
        asked = request.command
        body = encoded(
            True,
            AffectedSOPClassUID=asked.AffectedSOPClassUID,
            CommandField=asked.CommandField | _RESPONSE,
            MessageIDBeingRespondedTo=asked.MessageID,
            CommandDataSetType=_NO_DATA_SET,
            Status=status,
            ErrorComment=comment and comment[:64],
            AffectedSOPInstanceUID=asked.get("AffectedSOPInstanceUID"),
        )
        command = encoded(True, CommandGroupLength=len(body)) + body
        self._send(_DATA, _PDV.pack(len(command) + 2, request.context, 0b11) + command)

    def abort(self) -> None:
        with suppress(OSError):
            self._send(_ABORT, bytes(4))

    def _pieces(self) -> Iterator[_Piece]:
        kind, left = _PDU.unpack(self._read(_PDU.size))
        while kind == _DATA:
            while left > 0:
                length, context, marks = _PDV.unpack(self._read(_PDV.size))
                left, length = left - length - 4, length - 2
                if min(left, length) < 0:
                    raise PeerError("the lengths in a PDU do not add up")
                for start in range(0, max(length, 1), MAX_PDU):
                    last = bool(marks & 2) and start + MAX_PDU >= length
                    yield _Piece(context, bool(marks & 1), last, self._read(min(length - start, MAX_PDU)))
            kind, left = _PDU.unpack(self._read(_PDU.size))
        if kind != _RELEASE:
            raise PeerError("it aborted")
        self._read(4)

    def _read(self, size: int) -> bytes:
        if len(content := self._stream.read(size)) < size:
            raise PeerError("it closed the connection")
        return content

    def _send(self, kind: int, body: bytes) -> None:
        self._link.sendall(_PDU.pack(kind, len(body)) + body)


def _parsed(command: bytes) -> Dataset:
    with suppress(Exception):  # pydicom's errors are of many types.
        parsed = filereader.read_dataset(BytesIO(command), True, True)
        numbers = (parsed.CommandField, parsed.MessageID, parsed.CommandDataSetType)
        if (
            all(isinstance(number, int) for number in numbers)
            and isinstance(parsed.AffectedSOPClassUID, UID)
            and parsed.AffectedSOPClassUID
        ):
            return parsed
    raise PeerError("its command cannot be parsed")


def _data_set(pieces: Iterator[_Piece]) -> Iterator[bytes]:
    for piece in pieces:
        if piece.of_command:
            break
        yield piece.content
        if piece.last:
            return
    raise PeerError("it did not finish an object")
