"""Errors as HTTP answers."""

from fastapi.exceptions import RequestValidationError
from sqlalchemy.exc import OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from worker.console.access.gate import is_for_programs
from worker.console.rendering.templates import render
from worker.errors import ConflictError, InvalidRequestError, NoMatchError, NotFoundError, WetreadError

EXPECTED = (HTTPException, RequestValidationError, WetreadError)
"""The errors that are the caller's to mend, and are not logged."""
_TITLES = {403: "Not allowed", 404: "Not found", 503: "Not available"}


def explain(request: Request, error: Exception) -> Response:
    """The answer to a request that failed."""
    status, message = _status_and_message(error)
    if is_for_programs(request):
        return JSONResponse({"detail": message}, status, getattr(error, "headers", None))
    return render(request, "error.html", status, title=_TITLES.get(status, "That did not work"), message=message)


def _status_and_message(error: Exception) -> tuple[int, str]:
    match error:
        case HTTPException():
            return error.status_code, error.detail
        case RequestValidationError():
            first = error.errors()[0]
            return 422, f"{'.'.join(map(str, first['loc'][1:])) or first['loc'][0]}: {first['msg']}"
        case NotFoundError() | NoMatchError():
            return 404, str(error)
        case ConflictError():
            return 409, str(error)
        case InvalidRequestError():
            return 422, str(error)
        case WetreadError():
            return 503, str(error)
        case OperationalError() | PoolTimeoutError():
            return 503, "the database cannot be used just now: see the log"
    return 500, "something went wrong in wetread: see the log"
