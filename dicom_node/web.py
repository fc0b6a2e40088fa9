"""DICOMweb STOW-RS. It follows no redirect and uses no proxy, so results and passwords go only where they are told."""

import uuid
from contextlib import closing
from dataclasses import dataclass, field
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from io import BytesIO
from ssl import SSLContext
from urllib.parse import urlsplit

from dicom_node.errors import PeerError, RefusedError
from dicom_node.files import parse_header
from dicom_node.peers import ANSWER_SECONDS

_MAX_ANSWER = 2**20
_FAILURE_REASON = b'"00081197"'
_ABOUT_THE_OBJECT = (200, 202, 400, 409, 413, 415)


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
        # Any web server says 200. Only an archive names the object, in JSON or in XML.
        if status in (200, 202) and instance.encode() in answer and _FAILURE_REASON not in answer:
            return f"HTTP {status}"
        error = RefusedError if status in _ABOUT_THE_OBJECT else PeerError
        raise error(f"{self.url} answered with HTTP {status}, and did not confirm the object")

    def _ask(self, method: str, query: str, body: bytes | None, headers: dict[str, str]) -> tuple[int, bytes]:
        url = urlsplit(self.url)
        connection = (
            HTTPSConnection(url.netloc, timeout=ANSWER_SECONDS, context=self.tls)
            if url.scheme == "https"
            else HTTPConnection(url.netloc, timeout=ANSWER_SECONDS)
        )
        headers |= {"Accept": "application/dicom+json"} | (
            {"Authorization": self.authorization} if self.authorization else {}
        )
        try:
            with closing(connection):
                connection.request(method, f"{url.path.rstrip('/')}/studies{query}", body, headers)
                response = connection.getresponse()
                return response.status, response.read(_MAX_ANSWER)
        except (OSError, HTTPException) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise PeerError(f"{self.url} cannot be reached: {cause}") from error
