"""The console's application: the pages, the API and STOW-RS behind one gate."""

from fastapi import Depends, FastAPI
from fastapi.staticfiles import StaticFiles
from starlette.middleware import Middleware
from starlette.middleware.sessions import SessionMiddleware

from worker import VERSION
from worker.admin.access.logins import Logins
from worker.console import failures
from worker.console.access import login
from worker.console.access.edge import Edge
from worker.console.access.forms import check_form
from worker.console.access.gate import Gate
from worker.console.api import auditing, installation, verdicts
from worker.console.api import studies as studies_api
from worker.console.backend import Backend
from worker.console.pages.reading import review, studies, study
from worker.console.pages.running import api_docs, audit, models, overview, routes
from worker.console.stow import WebIntake
from worker.db.database import Database
from worker.intake.reloading.in_force import InForce


def create_app(in_force: InForce, database: Database) -> FastAPI:
    """The application for one installation."""
    console, logins = in_force.settings.console, Logins(database)
    backend = Backend(in_force, database, logins, logins.cookie_key())
    cookies = Middleware(
        SessionMiddleware,
        secret_key=backend.key,
        session_cookie=f"wetread_{console.port}",  # A browser does not keep the cookies of two ports apart.
        max_age=None,
        https_only=bool(console.tls or console.proxy),
    )
    app = FastAPI(
        title="wetread",
        version=VERSION,
        openapi_url="/api/openapi.json",
        docs_url=None,  # FastAPI's own pages load their scripts from outside.
        redoc_url=None,
        middleware=[Middleware(Edge, console, failures.explain), cookies, Middleware(Gate)],
    )
    app.state.backend = backend
    for expected in failures.EXPECTED:
        app.add_exception_handler(expected, failures.explain)
    for page in (login, overview, studies, study, review, models, routes, audit, api_docs):
        app.include_router(page.router, dependencies=[Depends(check_form)], include_in_schema=False)
    for part in (studies_api, verdicts, installation, auditing):
        app.include_router(part.router)
    app.include_router(WebIntake(in_force, database).router())
    app.mount("/static", StaticFiles(packages=[("worker.console", "static")]))
    return app
