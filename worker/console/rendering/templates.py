"""Rendering a page. Every value is escaped, so the text of a tag stays text."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse

from dicom_node.results.presentation.findings import short_name
from worker import VERSION
from worker.admin.access.roles import Permission
from worker.console.access.forms import form_token
from worker.console.access.gate import is_refresh
from worker.console.rendering import words
from worker.errors import InvalidRequestError, NoMatchError

_MAX_NOTICE = 400
"""A notice travels in the cookie, which has little room."""


def _with_code(text: str) -> Markup:
    """Text in which `backticks` mark commands and settings. All of it is escaped."""
    parts = text.split("`")
    return Markup().join(Markup("<code>{}</code>").format(part) if n % 2 else part for n, part in enumerate(parts))


_TEMPLATES = Environment(
    loader=PackageLoader("worker.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals.update(words=words, version=VERSION, counted=words.counted)
_TEMPLATES.filters.update(
    {one.__name__: one for one in (words.sentence, words.moment, words.day, words.duration, words.percent, short_name)},
    number="{:,}".format,
    with_code=_with_code,
)


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    """A page for the caller, with any notice that their last action left."""
    caller, has_session = getattr(request.state, "caller", None), "session" in request.scope
    waiting = has_session and not is_refresh(request) and "notice" in request.session
    page = _TEMPLATES.get_template(template).render(
        caller=caller,
        may={permission.value: bool(caller and caller.may(permission)) for permission in Permission},
        csrf_token=form_token(request) if has_session else "",
        notice=request.session.pop("notice") if waiting else None,
        **values,
    )
    return HTMLResponse(page, status)


def see(address: str) -> RedirectResponse:
    """The answer to a form: the browser is to get this page."""
    return RedirectResponse(address, 303)


def tell(request: Request, text: str, tone: str = "good") -> None:
    """Leave a notice for the next page. It must not name a patient."""
    request.session["notice"] = {"text": text[:_MAX_NOTICE], "tone": tone}


@contextmanager
def telling_refusals(request: Request) -> Iterator[None]:
    """If a service refuses what a `with` block asks of it, leave the reason as a notice."""
    try:
        yield
    except (InvalidRequestError, NoMatchError) as error:
        tell(request, words.sentence(str(error)), "bad")
