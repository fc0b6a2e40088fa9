"""The gate: it finds out who is calling, and turns away everybody else before a handler or a body is reached."""

import time
from urllib.parse import urlencode

from starlette.concurrency import run_in_threadpool
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from worker.admin.access.roles import Caller
from worker.console.backend import backend_of

_FOR_PROGRAMS = ("/api", "/dicom-web")
"""These take a token and never a cookie, so no other site can make a browser call them."""
_API_PAGES = ("/api/docs", "/api/openapi.json")
_MAX_BODY_BYTES, _MAX_FILE_BYTES = 64 << 10, 128 << 20
_ACTIVITY_SECONDS = 30


class Gate:
    """ASGI middleware that lets only the login page and the style sheet through without a login or a token."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one request."""
        request, path = Request(scope), scope["path"]
        request.state.caller = None
        if path != "/login" and not path.startswith("/static/"):
            request.state.caller = await run_in_threadpool(_identify, request)
            if request.state.caller is None:
                return await _refusal(request)(scope, receive, send)
        if path.startswith("/dicom-web/"):  # STOW-RS streams its body, within the listener's limits.
            return await self._app(scope, receive, send)
        limit = _MAX_FILE_BYTES if path.endswith("/routes/test") else _MAX_BODY_BYTES
        return await RequestBodyLimitMiddleware(self._app, limit)(scope, receive, send)


def is_for_programs(request: Request) -> bool:
    """Whether the request is for the API or STOW-RS, which answer in JSON."""
    path = request.scope["path"]
    return path.startswith(_FOR_PROGRAMS) and path not in _API_PAGES


def is_refresh(request: Request) -> bool:
    """Whether a page asks for itself again, with nobody at the keyboard."""
    return "x-refresh" in request.headers


def begin_session(request: Request, secret: str) -> None:
    """Put a new login into the browser's cookie, in place of all that it held."""
    request.session.clear()
    request.session.update(login=secret, active=int(time.time()))


def _identify(request: Request) -> Caller | None:
    backend = backend_of(request)
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return backend.logins.token(token.strip())
    if is_for_programs(request) or "login" not in request.session:
        return None
    idle_seconds = time.time() - request.session["active"]
    if idle_seconds > 60 * backend.settings.console.idle_minutes:
        return None
    if idle_seconds > _ACTIVITY_SECONDS and not is_refresh(request):
        request.session["active"] = int(time.time())
    return backend.logins.user(request.session["login"])


def _refusal(request: Request) -> Response:
    in_browser = "text/html" in request.headers.get("accept", "") or not request.scope["path"].startswith("/api")
    if is_for_programs(request) or is_refresh(request) or "authorization" in request.headers or not in_browser:
        detail = "this needs a login, or the header Authorization: Bearer TOKEN with a token from `wetread tokens add`"
        return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
    back = request.method == "GET" and request.scope["path"] != "/"
    return RedirectResponse(f"/login?{urlencode({'next': request.scope['path']})}" if back else "/login", 303)
