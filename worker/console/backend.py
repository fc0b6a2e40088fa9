"""What a handler works with: the installation, the caller, and services that act for the caller."""

from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Form, HTTPException, Path, Request, Security
from fastapi.security import HTTPBearer, SecurityScopes

from worker.admin.access.logins import Logins
from worker.admin.access.roles import ROLES_WITH, Caller, Permission
from worker.admin.browse.search import MAX_ID
from worker.admin.browse.service import StudyService
from worker.console.verifying import Verifier
from worker.db.database import Database
from worker.intake.reloading.in_force import InForce
from worker.service import Service
from worker.settings import Settings

AnyService = TypeVar("AnyService", bound=Service)

_BEARER = HTTPBearer(auto_error=False, scheme_name="token", description="A token from `wetread tokens add`.")
"""It only describes the API. The gate has read the token before any handler runs."""


@dataclass
class Backend:
    """The installation that one console serves."""

    in_force: InForce
    database: Database
    logins: Logins
    key: str
    """It signs cookies and forms, and seals searches."""
    verifier: Verifier = field(default_factory=Verifier)

    @property
    def settings(self) -> Settings:
        """The settings now. They change with a reload."""
        return self.in_force.settings


def backend_of(request: Request) -> Backend:
    """The installation behind a request."""
    backend: Backend = request.app.state.backend
    return backend


async def _permitted(request: Request, roles: SecurityScopes, _: Annotated[object, Depends(_BEARER)]) -> Caller:
    caller: Caller = request.state.caller
    if caller.role not in roles.scopes:
        raise HTTPException(403, f"this needs the role {' or '.join(roles.scopes)}, and yours is {caller.role}")
    return caller


def needs(permission: Permission) -> Any:
    """A dependency that gives the `Caller`, and answers 403 if their role lacks the permission."""
    return Security(_permitted, scopes=ROLES_WITH[permission])


def acting(kind: type[AnyService], permission: Permission) -> Any:
    """A dependency that gives a service which acts for the caller, if their role has the permission."""

    def open_service(request: Request, caller: Annotated[Caller, needs(permission)]) -> AnyService:
        backend = backend_of(request)
        return kind(backend.settings, backend.database, caller.actor)

    return Depends(open_service)


Studies = Annotated[StudyService, acting(StudyService, Permission.VIEW)]
Number = Annotated[int, Path(ge=1, le=MAX_ID)]
Digest = Annotated[str, Path(pattern="^[0-9a-f]{64}$")]
FormNumber = Annotated[int, Form(ge=1, le=MAX_ID)]
