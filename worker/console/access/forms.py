"""The check that a form came from one of our own pages, and not from another site (CSRF)."""

from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from wtforms import Form
from wtforms.csrf.session import SessionCSRF

from worker.admin.access.roles import AccountKind
from worker.console.backend import backend_of


def form_token(request: Request) -> str:
    """The value that each form of this browser's pages carries."""
    field: Any = _form(request)["csrf_token"]
    return str(field.current_token)


async def check_form(request: Request) -> None:
    """A dependency of every page. It refuses a form without the token. No other site can send a bearer token."""
    caller = request.state.caller
    if request.method == "GET" or (caller and caller.kind == AccountKind.TOKEN):
        return
    sent = await request.form()
    if not (isinstance(sent.get("csrf_token"), str) and _form(request, sent).validate()):
        raise HTTPException(403, "this form is out of date: load its page again")


def _form(request: Request, sent: Any = None) -> Form:
    meta = {
        "csrf": True,
        "csrf_class": SessionCSRF,
        "csrf_secret": backend_of(request).key.encode(),
        "csrf_context": request.session,
        "csrf_time_limit": None,  # It ends with the login.
    }
    return Form(sent, meta=meta)
