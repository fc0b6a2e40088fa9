"""The list of studies. A search is posted, and then travels encrypted, so no address holds a patient's ID."""

import base64
import hashlib
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlencode

from cryptography.fernet import Fernet, InvalidToken
from fastapi import APIRouter, Form, Query, Request, Response
from pydantic import ConfigDict

from worker.admin.browse.findings import labels_of
from worker.admin.browse.search import LAST_PLACE, URGENT_DAYS, StudySearch
from worker.admin.browse.summaries import StudyStatus
from worker.console.access.gate import is_refresh
from worker.console.backend import Studies, backend_of
from worker.console.rendering.templates import render, see, telling_refusals
from worker.errors import InvalidRequestError

router = APIRouter()


class SearchForm(StudySearch):
    """A search as a form sends it, beside its CSRF token."""

    model_config = ConfigDict(extra="ignore")


@router.get("/studies")
def studies_page(
    request: Request,
    studies: Studies,
    search: str | None = None,
    status: StudyStatus | None = None,
    after: Annotated[int, Query(ge=0, le=LAST_PLACE)] = 0,
) -> Response:
    """One page of the studies that a sealed search, or a status, asks for."""
    wanted = _unsealed(request, search) if search else StudySearch(status=status)
    routing = backend_of(request).in_force.router
    page = studies.search(wanted, routing.live.values(), after, repeated=is_refresh(request))
    asked = {name: value for name, value in (("search", search), ("status", status)) if value}
    return render(
        request,
        "studies.html",
        studies=page.items,
        wanted=wanted,
        is_search=wanted != StudySearch(),
        first=f"/studies?{urlencode(asked)}" if after else None,
        older=f"/studies?{urlencode(asked | {'after': page.next_after})}" if page.next_after else None,
        models=sorted(routing.live_models),
        labels=sorted({label for bundle in routing.live.values() for label in labels_of(bundle)}),
        statuses=list(StudyStatus),
        urgent_days=URGENT_DAYS,
    )


@router.post("/studies")
def search_studies(request: Request, wanted: Annotated[SearchForm, Form()]) -> Response:
    """Take a search, and lead to its first page."""
    with telling_refusals(request):
        wanted.check_period()
        sealed = _seal(request).encrypt(wanted.model_dump_json(exclude_none=True).encode())
        return see(f"/studies?{urlencode({'search': sealed})}")
    return see("/studies")


def _seal(request: Request) -> Fernet:
    key = hashlib.sha256(f"search {backend_of(request).key}".encode()).digest()
    return Fernet(base64.urlsafe_b64encode(key))


def _unsealed(request: Request, sealed: str) -> StudySearch:
    with suppress(InvalidToken):
        return StudySearch.model_validate_json(_seal(request).decrypt(sealed.encode()))
    raise InvalidRequestError("this address is damaged: search again")
