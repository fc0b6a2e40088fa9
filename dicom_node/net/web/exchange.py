"""One HTTP request and its answer, on our terms: no redirect, no proxy, our TLS context and our deadlines.

So results and passwords go only where the settings say, whatever the environment or the server asks for.
"""

import socket
from http import HTTPStatus
from http.client import HTTPException
from io import BytesIO
from ssl import SSLContext
from typing import Any

import requests
import urllib3
from requests.adapters import HTTPAdapter

from dicom_node.errors import InterruptedStoreError, PeerError
from dicom_node.net import deadlines

_MAX_ANSWER_BYTES = 2**20


class Exchange(HTTPAdapter):
    """A transport for one request of a `requests` session. It keeps the answer in `status` and `answer`.

    The session gets an empty response. So it has no redirect to follow, and its user has no answer to misread.
    Sending raises PeerError if no connection is made, and InterruptedStoreError if the connection then fails.
    """

    def __init__(self, service_url: str, headers: dict[str, str], tls: SSLContext | None) -> None:
        super().__init__()
        self.status = 0
        self.answer = b""
        self._service_url = service_url
        self._headers = headers
        self._tls = tls
        self._link: socket.socket | None = None

    def session(self) -> requests.Session:
        """A session that sends through this transport, and takes no proxy or .netrc from the environment."""
        session = requests.Session()
        session.trust_env = False
        session.headers.clear()
        for scheme in ("http://", "https://"):
            session.mount(scheme, self)
        return session

    def send(self, request: requests.PreparedRequest, *_: Any, **__: Any) -> requests.Response:
        """Send the request with our headers, and read the start of the answer."""
        request.headers.pop("Host", None)  # dicomweb-client's has no port. Without it, the right one is sent.
        request.headers.update(self._headers)
        seconds = deadlines.seconds_to_send(int(request.headers.get("Content-Length", 0)))
        try:
            with (
                deadlines.cut_off_after(seconds, lambda: self._link),
                super().send(request, timeout=deadlines.ANSWER_SECONDS) as response,
            ):
                self.status = response.status_code
                self.answer = response.raw.read(_MAX_ANSWER_BYTES)
        except (OSError, HTTPException, urllib3.exceptions.HTTPError) as error:
            if self._link is None:
                raise PeerError(f"{self._service_url} cannot be reached: {_cause(error)}") from error
            raise InterruptedStoreError(f"{self._service_url} broke off, or did not answer: {_cause(error)}") from error
        empty = requests.Response()
        empty.status_code, empty.raw = HTTPStatus.NO_CONTENT, BytesIO()
        return empty

    def get_connection_with_tls_context(self, request: requests.PreparedRequest, *_: Any, **__: Any) -> Any:
        """The connection pool, with our TLS context. Its connection tells us its socket, for the deadline."""
        pool: Any = self.poolmanager.connection_from_url(str(request.url), pool_kwargs={"ssl_context": self._tls})
        exchange = self

        class Connection(pool.ConnectionCls):  # type: ignore[misc]
            def connect(self) -> None:
                super().connect()
                exchange._link = self.sock

        pool.ConnectionCls = Connection
        return pool

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """Leave the checks to our TLS context. The inherited method would add public authorities to those it trusts."""


def _cause(error: BaseException) -> str:
    """The error beneath the libraries' wrappers, in a few words."""
    while isinstance(error, requests.RequestException | urllib3.exceptions.HTTPError) and error.__context__:
        error = error.__context__
    return getattr(error, "strerror", None) or type(error).__name__
