"""The console's application in this process, on a `Site`."""

from fastapi.testclient import TestClient

from worker.admin.access.accounts import AccountService
from worker.admin.access.roles import AccessRole
from worker.console.app import create_app


def client_of(site, role=None, app=None, **options):
    """A client with a new token of this role, or with none."""
    client = TestClient(app or create_app(site.in_force, site.database), follow_redirects=False, **options)
    if role:
        accounts = site.service(AccountService)
        name = f"{role}-{len(accounts.accounts('token'))}"
        client.headers["Authorization"] = f"Bearer {accounts.add_token(name, AccessRole(role))}"
    return client
