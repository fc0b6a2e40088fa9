"""Logging in and out."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from worker.admin.access.logins import LoginError, TooManyAttemptsError
from worker.console.access.gate import begin_session
from worker.console.backend import backend_of
from worker.console.rendering.templates import render, see

router = APIRouter()

_OUR_PAGE = re.compile(r"(/[a-z0-9][\w.-]*)+")
"""What `next` may be. Any other address could lead to another site."""


@router.get("/login")
def login_page(request: Request, back: Annotated[str, Query(alias="next")] = "/", code: str | None = None) -> Response:
    """Ask for a name and a password or, with the `code` of a login link, log in at once."""
    if code is None:
        return render(request, "login.html", next=back, name="", error=None)
    try:
        begin_session(request, backend_of(request).logins.by_link(code, _address(request)))
    except LoginError as error:
        return render(request, "login.html", 401, next="/", name="", error=str(error))
    return see("/")


@router.post("/login")
def log_in(
    request: Request,
    name: Annotated[str, Form()] = "",
    password: Annotated[str, Form()] = "",
    back: Annotated[str, Form(alias="next")] = "/",
) -> Response:
    """Log in with a password."""
    try:
        begin_session(request, backend_of(request).logins.by_password(name, password, _address(request)))
    except LoginError as error:
        status = 429 if isinstance(error, TooManyAttemptsError) else 401
        return render(request, "login.html", status, next=back, name=name, error=str(error))
    return see(back if _OUR_PAGE.fullmatch(back) else "/")


@router.post("/logout")
def log_out(request: Request) -> Response:
    """End the login, so that a copy of its cookie is of no use either."""
    backend_of(request).logins.end(request.session.get("login", ""))
    request.session.clear()
    return see("/login")


def _address(request: Request) -> str:
    return request.client.host if request.client else "unknown"
