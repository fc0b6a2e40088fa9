"""DICOMweb STOW-RS. It follows no redirect and uses no proxy, so results and passwords go only where they are told."""

import json
import uuid
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from io import BytesIO
from ssl import SSLContext
from urllib.parse import urlsplit
from xml.etree import ElementTree

from dicom_node.dataset.files import parse_header
from dicom_node.errors import InterruptedStoreError, NoRoomError, PeerError, RefusedError
from dicom_node.net import deadlines
from dicom_node.net.storage_scu import DUPLICATE_INSTANCE, OUT_OF_RESOURCES

_MAX_ANSWER = 2**20
_FAILED_SEQUENCE, _FAILURE_REASON = "00081198", "00081197"
_ALREADY_STORED = {DUPLICATE_INSTANCE, 45070}
"""The second is the reason that Azure's DICOM service gives."""
_ABOUT_THE_OBJECT = (200, 202, 400, 409, 413, 415, 422)
_CRASHED = (500, 502, 504)


@dataclass(frozen=True)
class WebPeer:
    url: str
    """The root of the service, without /studies."""
    authorization: str | None = field(repr=False)
    tls: SSLContext | None

    def probe(self) -> str:
        """A search that matches nothing. A service that only stores may refuse it, but not for want of a password."""
        status, _ = self._ask("GET", "?StudyInstanceUID=2.25.0", None, {})
        if status not in (HTTPStatus.OK, HTTPStatus.NO_CONTENT, HTTPStatus.METHOD_NOT_ALLOWED):
            raise PeerError(f"{self.url} answered with HTTP {status}")
        return f"{self.url} answers"

    def store(self, content: bytes) -> str:
        boundary, instance = uuid.uuid4().hex, parse_header(BytesIO(content)).SOPInstanceUID
        body = (
            f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode(),
            content,
            f"\r\n--{boundary}--".encode(),
        )
        kind = f'multipart/related; type="application/dicom"; boundary={boundary}'
        status, answer = self._ask("POST", "", b"".join(body), {"Content-Type": kind})
        reasons = _failure_reasons(answer)
        # Any web server says 200. Only an archive names the object, in JSON or in XML.
        if status in (200, 202) and instance.encode() in answer and f'"{_FAILURE_REASON}"'.encode() not in answer:
            return f"HTTP {status}"
        if status in _ABOUT_THE_OBJECT and reasons and _ALREADY_STORED.issuperset(reasons):
            return f"HTTP {status}, already stored"
        told = "".join(f", failure reason {reason} (0x{reason:04X})" for reason in reasons[:1])
        raise _error_for(status, reasons)(
            f"{self.url} answered with HTTP {status}{told}, and did not confirm the object"
        )

    def _ask(self, method: str, query: str, body: bytes | None, headers: dict[str, str]) -> tuple[int, bytes]:
        url = urlsplit(self.url)
        connection = (
            HTTPSConnection(url.netloc, timeout=deadlines.ANSWER_SECONDS, context=self.tls)
            if url.scheme == "https"
            else HTTPConnection(url.netloc, timeout=deadlines.ANSWER_SECONDS)
        )
        headers |= {"Accept": "application/dicom+json"} | (
            {"Authorization": self.authorization} if self.authorization else {}
        )
        with closing(connection):
            try:
                connection.connect()
            except OSError as error:
                raise PeerError(f"{self.url} cannot be reached: {_cause(error)}") from error
            link = connection.sock
            try:
                with deadlines.cut_off_after(deadlines.seconds_to_send(len(body or b"")), lambda: link):
                    connection.request(method, f"{url.path.rstrip('/')}/studies{query}", body, headers)
                    response = connection.getresponse()
                    return response.status, response.read(_MAX_ANSWER)
            except (OSError, HTTPException) as error:
                raise InterruptedStoreError(f"{self.url} broke off, or did not answer: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or type(error).__name__


def _error_for(status: int, reasons: list[int]) -> type[Exception]:
    if status == HTTPStatus.INSUFFICIENT_STORAGE or any(reason in OUT_OF_RESOURCES for reason in reasons):
        return NoRoomError
    if status in _CRASHED:
        return InterruptedStoreError
    return RefusedError if status in _ABOUT_THE_OBJECT else PeerError


def _failure_reasons(answer: bytes) -> list[int]:
    """The Failure Reason of each object that a store response (PS3.18 annex I) names as failed, in JSON or XML."""
    with suppress(ValueError, LookupError, TypeError, ElementTree.ParseError):
        if answer.lstrip().startswith(b"<"):
            values = ElementTree.fromstring(answer).iterfind(f".//*[@tag='{_FAILURE_REASON}']/*")
            return [int(value.text or "") for value in values]
        response = json.loads(answer)
        failed = (response[0] if isinstance(response, list) else response)[_FAILED_SEQUENCE]["Value"]
        return [int(item[_FAILURE_REASON]["Value"][0]) for item in failed]
    return []
