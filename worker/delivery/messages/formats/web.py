"""The HTTP requests of FHIR and of webhooks."""

from http import HTTPStatus
from urllib.parse import urlsplit

from dicom_node.errors import InterruptedStoreError, PeerError, RefusedError
from dicom_node.net.web.exchange import Exchange
from worker.settings.destinations import Destination

_ABOUT_THE_MESSAGE = (400, 404, 409, 412, 413, 415, 422)
"""HTTP statuses that may judge the message. A FHIR server says 404 or 412 if it cannot find the one patient."""


def request(destination: Destination, url: str, headers: dict[str, str], body: bytes | None = None) -> Exchange:
    """POST a body or, with none, GET. Returns the exchange, which holds the status and the answer."""
    if authorization := destination.authorization():
        headers = headers | {"Authorization": authorization}
    exchange = Exchange(server_of(destination), headers, destination.tls_context())
    with exchange.session() as session:
        session.request("GET" if body is None else "POST", url, data=body)
    return exchange


def require_success(destination: Destination, exchange: Exchange, detail: str = "") -> None:
    """Raise unless the status is 2xx. After a server's own error, it may have the message all the same."""
    said = f"{server_of(destination)} answered with HTTP {exchange.status}{detail}"
    if exchange.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        raise InterruptedStoreError(said)
    if exchange.status >= HTTPStatus.MULTIPLE_CHOICES:
        raise RefusedError(said) if exchange.status in _ABOUT_THE_MESSAGE else PeerError(said)


def server_of(destination: Destination) -> str:
    """The destination's URL without its path, for logs and the audit chain. A webhook's path is often a secret."""
    url = urlsplit(str(destination.web_address))
    return f"{url.scheme}://{url.netloc}"
