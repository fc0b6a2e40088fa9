"""The console's application in this process, on a `Site`."""

import json
import re
import shutil
import socket
import threading
from contextlib import contextmanager

import uvicorn
from fastapi.testclient import TestClient

from models.bundle.folders import MANIFEST, find_bundle
from tests.support.servers import HOST
from worker.admin.access.accounts import AccountService
from worker.admin.access.roles import AccessRole
from worker.console.app import create_app

PASSWORD = "correct horse battery"


def client_of(site, role=None, app=None, **options):
    """A client with a new token of this role, or with none."""
    client = TestClient(app or create_app(site.in_force, site.database), follow_redirects=False, **options)
    if role:
        accounts = site.service(AccountService)
        name = f"{role}-{len(accounts.accounts('token'))}"
        client.headers["Authorization"] = f"Bearer {accounts.add_token(name, AccessRole(role))}"
    return client


def form_token(page):
    return re.search(r'name="csrf_token" value="([^"]+)"', page.text)[1]


def log_in(client, name, password=PASSWORD, **fields):
    form = {"csrf_token": form_token(client.get("/login")), "name": name, "password": password}
    return client.post("/login", data=form | fields)


def with_thresholds(folder, tag, **thresholds):
    """A copy of the shipped chest bundle that flags only these findings, from these scores on."""
    copy = shutil.copytree(find_bundle("chest").folder, folder / tag)
    manifest = json.loads((copy / MANIFEST).read_text()) | {"tag": tag}
    for label in manifest["labels"]:
        label["threshold"] = thresholds.get(label["name"], label["threshold"] and 1.0)
    (copy / MANIFEST).write_text(json.dumps(manifest))
    return str(copy)


@contextmanager
def serving(site):
    """The console on a real port, in a thread. Gives its address."""
    # From its descriptor, as in the daemon. Only then does asyncio see TCP, and send without a delay of 40 ms.
    with socket.socket(fileno=socket.create_server((HOST, 0)).detach()) as listening:
        server = uvicorn.Server(
            uvicorn.Config(create_app(site.in_force, site.database), log_config=None, lifespan="off")
        )
        thread = threading.Thread(target=server.run, args=([listening],))
        address = f"http://{HOST}:{listening.getsockname()[1]}"
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()


def actions(trial):
    """Every page and call: its method, its address, its form or JSON, and the roles that may use it.

    They name the study 1, whose UID is 1.2.3. What they would change does not exist, so they change little.
    """
    everyone, reader, operator, auditor = (
        set(AccessRole),
        *({role, "admin"} for role in ("reader", "operator", "auditor")),
    )
    picture, period, verdict = "0" * 64, {"since": "2001-01-01", "until": "2001-01-02"}, {"result": 10**6}
    return [
        *(("GET", path, None, everyone) for path in ("/", "/studies", "/studies/1", "/jobs/1", "/routes", "/api/docs")),
        *(("GET", f"/models{path}", None, everyone) for path in ("", "/chest", f"/chest/trials/{trial}")),
        ("GET", f"/studies/1/images/{picture}.jpg", None, everyone),
        ("POST", "/studies", {"text": "A100"}, everyone),
        ("GET", "/review", None, reader),
        ("POST", "/review/1000000", verdict, reader),
        ("POST", "/studies/1/verdict", verdict, reader),
        *(("POST", f"/studies/1/{name}", {"job": 10**6}, operator) for name in ("retry", "resend")),
        *(("POST", f"/studies/1/{name}", {"model": "skin"}, operator) for name in ("reread", "withdraw")),
        ("POST", "/resend-parked", {}, operator),
        ("POST", "/routes/test", {}, operator),
        *(("GET", path, None, auditor) for path in ("/audit", "/audit/replays/1000000")),
        ("POST", "/audit/verify", {"checkpoints": "none"}, auditor),
        *(("POST", f"/audit/{path}", period, auditor) for path in ("export", "replays", "replays/1000000/cancel")),
        *(
            ("GET", f"/api/{path}", None, everyone)
            for path in ("studies", "studies/1.2.3", "status", "trends", "routes")
        ),
        *(("GET", f"/api/models{path}", None, everyone) for path in ("", "/chest/agreement", f"/chest/trials/{trial}")),
        ("GET", f"/api/studies/1.2.3/images/{picture}", None, everyone),
        ("POST", "/api/studies/search", {}, everyone),
        ("POST", "/api/studies/1.2.3/feedback", {"model": "skin", "label": "x", "present": True}, reader),
        *(("POST", f"/api/studies/1.2.3/{name}", {"model": "skin"}, operator) for name in ("reread", "withdraw")),
        *(
            ("POST", f"/api/{path}", {}, operator)
            for path in ("jobs/1000000/retry", "jobs/1000000/resend", "routes/test")
        ),
        *(("GET", path, None, auditor) for path in ("/api/audit/verification", "/api/replays/1000000")),
        ("POST", "/api/audit/verification", {"checkpoints": "none"}, auditor),
        *(("POST", f"/api/{path}", period, auditor) for path in ("audit/export", "replays", "replays/1000000/cancel")),
        *(("POST", f"/dicom-web/{path}", {}, operator) for path in ("studies", "studies/1.2.3", "WETREAD/studies")),
    ]
