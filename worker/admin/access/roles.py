"""The roles, and what each may do."""

from dataclasses import dataclass
from enum import StrEnum

from worker.actors import Actor


class AccessRole(StrEnum):
    """What a user or a token is for."""

    READER = "reader"
    OPERATOR = "operator"
    AUDITOR = "auditor"
    ADMIN = "admin"


class Permission(StrEnum):
    """A group of actions. docs/console.md lists the actions of each."""

    VIEW = "view"
    REVIEW = "review"
    OPERATE = "operate"
    AUDIT = "audit"


ROLES_WITH = {
    Permission.VIEW: tuple(AccessRole),
    Permission.REVIEW: (AccessRole.READER, AccessRole.ADMIN),
    Permission.OPERATE: (AccessRole.OPERATOR, AccessRole.ADMIN),
    Permission.AUDIT: (AccessRole.AUDITOR, AccessRole.ADMIN),
}


class AccountKind(StrEnum):
    """How an account proves itself: a user with a password, or a program with a token."""

    USER = "user"
    TOKEN = "token"


@dataclass(frozen=True)
class Caller:
    """The user or token behind a request."""

    kind: AccountKind
    name: str
    role: AccessRole

    @property
    def actor(self) -> Actor:
        """The caller as the audit chain names them."""
        return Actor(f"{self.name} ({self.kind})")

    def may(self, permission: Permission) -> bool:
        """Whether the caller's role has this permission."""
        return self.role in ROLES_WITH[permission]
