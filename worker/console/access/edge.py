"""The edge: the first and the last that a request meets. It checks the peer, adds headers, and writes the log."""

import logging
import time
from collections.abc import Callable
from ipaddress import ip_address

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from worker.logs import describe
from worker.settings.console import ConsoleSettings

log = logging.getLogger(__name__)

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Edge:
    """ASGI middleware around everything else. `explain` gives the answer for an error that nothing else handled."""

    def __init__(self, app: ASGIApp, settings: ConsoleSettings, explain: Callable[[Request, Exception], Response]):
        self._settings, self._explain = settings, explain
        self._app: ASGIApp = ProxyHeadersMiddleware(app, [str(one) for one in settings.proxy])  # type: ignore[arg-type,assignment]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one request."""
        status, started = 0, time.monotonic()

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers["Cache-Control"] = "no-cache" if scope["path"].startswith("/static/") else "no-store"
            await send(message)

        app = self._app if self._may_connect(scope) else PlainTextResponse("Use the proxy's address.", 403)
        try:
            await app(scope, receive, send_with_headers)
        except ClientDisconnect:
            pass
        except Exception as error:  # uvicorn would log its text, which may quote a patient.
            log.error("console: %s: %s", _route(scope), describe(error))
            if not status:
                await self._explain(Request(scope), error)(scope, receive, send_with_headers)
        log.debug("console: %s: %d in %.0f ms", _route(scope), status, 1000 * (time.monotonic() - started))

    def _may_connect(self, scope: Scope) -> bool:
        """Plain HTTP from another machine is taken only from the proxy."""
        if self._settings.tls or not self._settings.proxy:
            return True
        peer = ip_address(scope["client"][0])
        return peer.is_loopback or any(peer in network for network in self._settings.proxy)


def _route(scope: Scope) -> str:
    """The handler's own pattern, such as /studies/{number}. It holds nothing that the caller wrote."""
    return str(getattr(scope.get("route"), "path", "no route"))
