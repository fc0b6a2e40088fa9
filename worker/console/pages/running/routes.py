"""Routes: the ones in force, and what they make of a file."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response, UploadFile

from worker.admin.access.roles import Permission
from worker.admin.files.route_check import RoutedFile
from worker.console.api.installation import route_upload
from worker.console.backend import backend_of, needs
from worker.console.rendering.templates import render

router = APIRouter()


@router.get("/routes", dependencies=[needs(Permission.VIEW)])
def routes_page(request: Request) -> Response:
    """The routes in force."""
    return _page(request)


@router.post("/routes/test", dependencies=[needs(Permission.OPERATE)])
def try_routes(
    request: Request,
    file: UploadFile,
    calling_ae: Annotated[str, Form()] = "",
    called_ae: Annotated[str, Form()] = "",
) -> Response:
    """The same page, with each route's answer for a file."""
    return _page(
        request, route_upload(backend_of(request).settings, file, calling_ae, called_ae), calling_ae, called_ae
    )


def _page(request: Request, tried: RoutedFile | None = None, calling_ae: str = "", called_ae: str = "") -> Response:
    settings = backend_of(request).settings
    return render(request, "routes.html", settings=settings, tried=tried, calling_ae=calling_ae, called_ae=called_ae)
