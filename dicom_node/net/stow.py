"""Sends objects to a DICOMweb service by STOW-RS (PS3.18 section 10.5), with dicomweb-client."""

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from io import BytesIO
from ssl import SSLContext
from xml.etree import ElementTree

from dicomweb_client import DICOMwebClient
from pydicom import dcmread

from dicom_node.errors import InterruptedStoreError, NoRoomError, PeerError, RefusedError
from dicom_node.net.storage_scu import DUPLICATE_INSTANCE, OUT_OF_RESOURCES
from dicom_node.net.web.exchange import Exchange

_FAILED_SEQUENCE, _FAILURE_REASON = "00081198", "00081197"
_ALREADY_STORED = {DUPLICATE_INSTANCE, 45070}
"""Failure reasons that mean that the service has the object. The second is that of Azure's DICOM service."""
_STORED = (HTTPStatus.OK, HTTPStatus.ACCEPTED)
_ABOUT_THE_OBJECT = (*_STORED, 400, 409, 413, 415, 422)
"""HTTP statuses that judge the object. With any other, the fault lies with the service or with the way to it."""
_CRASHED = (500, 502, 504)


@dataclass(frozen=True)
class WebPeer:
    """A DICOMweb service that we store to."""

    url: str
    """The root of the service, without /studies."""
    authorization: str | None = field(repr=False)
    """The value of the HTTP header Authorization."""
    tls: SSLContext | None

    def probe(self) -> str:
        """Try the service with a search that matches nothing (PS3.18 section 10.6). Raises PeerError if that fails.

        A service that only stores may refuse the search, but not for want of a password.
        """
        status, _ = self._ask(lambda client: client.search_for_studies(search_filters={"StudyInstanceUID": "2.25.0"}))
        if status not in (HTTPStatus.OK, HTTPStatus.NO_CONTENT, HTTPStatus.METHOD_NOT_ALLOWED):
            raise PeerError(f"{self.url} answered with HTTP {status}")
        return f"{self.url} answers"

    def store(self, content: bytes) -> str:
        """Send one DICOM file, and return the answer in words. Raises unless the answer confirms the object."""
        dataset = dcmread(BytesIO(content))  # An element that is never looked at is written back byte for byte.
        status, answer = self._ask(lambda client: client.store_instances([dataset]))
        # Any web server says 200. Only an archive names the object, in JSON or in XML.
        names_the_object = dataset.SOPInstanceUID.encode() in answer
        if status in _STORED and names_the_object and f'"{_FAILURE_REASON}"'.encode() not in answer:
            return f"HTTP {status}"
        reasons = _failure_reasons(answer)
        if status in _ABOUT_THE_OBJECT and reasons and _ALREADY_STORED.issuperset(reasons):
            return f"HTTP {status}, already stored"
        said = f"HTTP {status}"
        if reasons:
            said += f", failure reason {reasons[0]} (0x{reasons[0]:04X})"
        raise _error_for(status, reasons)(f"{self.url} answered with {said}, and did not confirm the object")

    def _ask(self, request: Callable[[DICOMwebClient], object]) -> tuple[int, bytes]:
        """Make one request, and return the HTTP status and the answer.

        We read the answer ourselves: dicomweb-client drops the failure reasons that come with an error status.
        """
        headers = {"Accept": "application/dicom+json"}
        if self.authorization:
            headers["Authorization"] = self.authorization
        exchange = Exchange(self.url, headers, self.tls)
        with exchange.session() as session:
            # One piece with a Content-Length, since not every server takes a request in chunks.
            client = DICOMwebClient(self.url.rstrip("/"), session, chunk_size=sys.maxsize)
            client.set_http_retry_params(retry=False)  # The outbox decides when to try again.
            request(client)
        return exchange.status, exchange.answer


def _error_for(status: int, reasons: list[int]) -> type[Exception]:
    """The kind of error that an answer stands for, which decides what the sender does next."""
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
