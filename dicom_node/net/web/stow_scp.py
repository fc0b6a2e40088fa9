"""The receiving side of STOW-RS (PS3.18 section 10.5), apart from any web server.

Each part of a request is streamed to disk and kept as the listener keeps an object, before the next part is read.
"""

import logging
import uuid
from collections.abc import Callable
from email.message import Message
from http import HTTPStatus
from typing import Any, Generic, NamedTuple, TypeVar

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError

from dicom_node.dataset.header import Header
from dicom_node.errors import UnreadableError
from dicom_node.net.acceptor.uploads import Upload
from dicom_node.net.storage_scp import OUT_OF_RESOURCES, Arrival

log = logging.getLogger(__name__)

MAX_PARTS = 100_000
"""The answer names every part, so it must be bounded."""
_MAX_BOUNDARY = 200
"""RFC 2046 allows 70 characters, but Orthanc sends 73."""
CANNOT_UNDERSTAND = 0xC000
PROCESSING_FAILURE = 0x0110

Study = TypeVar("Study")
Json = dict[str, Any]


class _Refusal(NamedTuple):
    """Why a part is refused: as the Failure Reason of the answer, and in words for the log."""

    reason: int
    words: str


class Origin(NamedTuple):
    """Who sends a request, and to which title, as routes and the audit chain name them."""

    address: str
    calling_ae: str
    called_ae: str


def boundary_of(content_type: str) -> str | None:
    """The boundary of a request that holds DICOM files. None for any other media type."""
    headers = Message()
    headers["Content-Type"] = content_type
    inner = str(headers.get_param("type", "application/dicom")).lower()
    if (headers.get_content_type(), inner) != ("multipart/related", "application/dicom"):
        return None
    boundary = headers.get_boundary("")
    return boundary if 0 < len(boundary) <= _MAX_BOUNDARY and boundary.isascii() else None


class StoreRequest(Generic[Study]):
    """One request. Give it the body piece by piece, ask for the `answer`, and `close` it in any case.

    `keep` makes an arrival durable and returns its study. With `study_uid`, objects of other studies are refused.
    """

    def __init__(
        self,
        boundary: str,
        origin: Origin,
        new_upload: Callable[[], Upload],
        keep: Callable[[Arrival], Study],
        study_uid: str | None = None,
    ) -> None:
        self._origin, self._new_upload, self._keep, self._study_uid = origin, new_upload, keep, study_uid
        self._id = uuid.uuid4().hex
        self._parser = MultipartParser(
            boundary,
            {
                "on_headers_finished": self._begin_part,
                "on_part_data": self._add_to_part,
                "on_part_end": self._end_part,
                "on_end": self._end,
            },
        )
        self._upload: Upload | None = None
        self._last_study: Study | None = None
        self._kept: list[Json] = []
        self._failed: list[Json] = []
        self._unnamed: list[Json] = []
        self._whole = False

    def write(self, piece: bytes) -> bool:
        """Take the next piece of the body. Returns False if the rest need not be read."""
        try:
            self._parser.write(piece)
        except FormParserError:
            return False
        return True

    def sending_to(self) -> Study | str | None:
        """The study that an object may be arriving for, as `Listener.arriving` gives it. Any thread may ask."""
        upload = self._upload
        return (upload and upload.study_uid()) or self._last_study

    def answer(self) -> tuple[HTTPStatus, Json]:
        """The status and the Store Instances Response Module (PS3.18 annex I), as DICOM JSON."""
        unnamed = self._unnamed if self._whole else [*self._unnamed, _failure(CANNOT_UNDERSTAND)]
        sequences = {"00081198": self._failed, "00081199": self._kept, "0008119A": unnamed}
        body = {tag: {"vr": "SQ", "Value": items} for tag, items in sequences.items() if items}
        if self._kept:
            status = HTTPStatus.ACCEPTED if self._failed or unnamed else HTTPStatus.OK
        else:
            status = HTTPStatus.CONFLICT if self._failed or self._unnamed else HTTPStatus.BAD_REQUEST
        return status, body

    def close(self) -> None:
        """Remove the file of a part that did not arrive whole."""
        if self._upload:
            self._upload.close()
            self._upload = None

    def _begin_part(self) -> None:
        if len(self._kept) + len(self._failed) + len(self._unnamed) >= MAX_PARTS:
            log.warning("refused the rest of a request from %r: it has too many parts", self._origin.calling_ae)
            raise FormParserError("too many parts")
        self._upload = self._new_upload()

    def _add_to_part(self, data: bytes, start: int, end: int) -> None:
        assert self._upload
        self._upload.write(memoryview(data)[start:end])

    def _end_part(self) -> None:
        assert self._upload
        header, refusal = self._store(self._upload)
        self.close()
        if refusal is None:
            assert header
            self._kept.append(_reference(header))
            return
        log.warning("refused an object from %r: %s", self._origin.calling_ae, refusal.words)
        if header:
            self._failed.append(_reference(header) | _failure(refusal.reason))
        else:
            self._unnamed.append(_failure(refusal.reason))

    def _store(self, upload: Upload) -> tuple[Header | None, _Refusal | None]:
        """Keep the part that has just arrived, or say why it is refused. Its header is None if that cannot be read."""
        header = None
        try:
            if upload.refusal:
                return upload.header_so_far(), _Refusal(OUT_OF_RESOURCES, upload.refusal)
            sha256 = upload.finish()
            header = Header.read(upload.path) if upload.size else None
            if header is None:
                return None, _Refusal(CANNOT_UNDERSTAND, "it is empty")
            if self._study_uid not in (None, header.study_uid):
                return header, _Refusal(PROCESSING_FAILURE, "it is not of the study that the address names")
            self._last_study = self._keep(Arrival(upload.path, sha256, upload.size, self._id, *self._origin, header))
        except UnreadableError as error:
            return None, _Refusal(CANNOT_UNDERSTAND, str(error))
        except Exception as error:  # Whatever the cause, the sender must keep its copy and try again.
            return header, _Refusal(OUT_OF_RESOURCES, f"could not be kept ({type(error).__name__})")
        return header, None

    def _end(self) -> None:
        self._whole = True


def _failure(reason: int) -> Json:
    return {"00081197": {"vr": "US", "Value": [reason]}}


def _reference(header: Header) -> Json:
    uids = {"00081150": header.text("SOPClassUID"), "00081155": header.sop_instance_uid}
    return {tag: {"vr": "UI", "Value": [uid]} for tag, uid in uids.items()}
