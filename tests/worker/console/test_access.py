"""Who gets in, and what each role may do."""

import logging
import re
import time
from unittest import mock

import pytest
from pydantic import ValidationError
from typer.testing import CliRunner

from tests.support.clock import clock_moved
from tests.support.console import PASSWORD, actions, client_of, form_token, log_in
from tests.support.films import PATIENT_ID, film
from worker.admin.access.accounts import AccountService
from worker.admin.access.roles import AccessRole, AccountKind
from worker.cli import app as commands
from worker.console.app import create_app
from worker.settings import Settings


@pytest.fixture
def accounts(site):
    (service := site.service(AccountService)).add_user("Ana", AccessRole.READER, PASSWORD)
    return service


def test_every_page_and_call_needs_a_login_and_one_of_its_roles(make_site):
    site = make_site()
    site.receive(film(StudyInstanceUID="1.2.3"))
    app, reached = create_app(site.in_force, site.database), set()
    stranger, forger = client_of(site, app=app), client_of(site, app=app, headers={"Authorization": "Bearer wr_x"})
    clients = {role: client_of(site, role, app) for role in AccessRole}
    for method, path, body, roles in actions("0" * 64):
        sent = {"json" if path.startswith("/api") else "data": body}
        refused = stranger.request(method, path, **sent)
        assert refused.status_code == 401 or refused.headers["location"].startswith("/login"), path
        assert forger.request(method, path, **sent).status_code == 401
        for role, client in clients.items():
            with mock.patch("worker.console.access.edge.log") as log:
                status = client.request(method, path, **sent).status_code
            assert (status == 403, status < 500, status != 401) == (role not in roles, True, True), (role, path, status)
            reached.add((method, log.debug.call_args.args[1]))
    described = {(method.upper(), path) for path, methods in app.openapi()["paths"].items() for method in methods}
    assert described <= reached
    assert stranger.get("/api/openapi.json").status_code == 401


def test_a_login_ends_with_logout_revocation_a_new_password_idleness_and_age(site, accounts):
    browser = client_of(site)

    def is_in(**headers):
        return browser.get("/models", headers=headers).status_code == 200

    def logs_in(password=PASSWORD):
        return log_in(browser, " ana", password).status_code == 303 and is_in()

    assert logs_in()
    assert browser.get("/api/studies").status_code == 401  # The API takes no cookie.
    cookies = dict(browser.cookies)
    browser.post("/logout", data={"csrf_token": form_token(browser.get("/models"))})
    assert client_of(site, cookies=cookies).get("/models").status_code == 303

    assert logs_in()
    for minutes, still_in in ((20, True), (40, False)):  # A page that refreshes itself keeps nobody logged in.
        with mock.patch("worker.console.access.gate.time", time=lambda minutes=minutes: time.time() + 60 * minutes):
            assert is_in(**{"X-Refresh": "1"}) == still_in
    with clock_moved(days=1), mock.patch("worker.console.access.gate.time", time=lambda: 0):
        assert not is_in()

    accounts.set_role("ana", AccessRole.AUDITOR)
    assert browser.get("/audit").status_code == 200
    accounts.set_password("ana", "cafe\u0301 au lait")
    assert not is_in()
    assert logs_in("caf\u00e9 au lait")
    accounts.revoke(AccountKind.USER, "ana")
    assert not is_in()
    assert not logs_in("caf\u00e9 au lait")
    assert [event["change"] for event in site.events("access")] == ["added", "role", "password", "revoked"]
    assert {event["operator"] for event in site.events("login")} == {"Ana (user)"}


@pytest.mark.parametrize("database_url", [None])
def test_passwords_cannot_be_tried_without_end_and_a_link_works_once(site, accounts, caplog):
    browser = client_of(site)
    names = ["Ana", "ANA", " ana", "anA", "ana "]
    assert [log_in(browser, name, "wrong").status_code for name in names] == [401] * 5
    assert log_in(browser, "Ana").status_code == 429
    assert "the name or the password is wrong" in log_in(browser, PATIENT_ID + "\0").text.lower()
    assert PATIENT_ID not in caplog.text

    link = "/" + accounts.login_link("Ana").split("/", 3)[3]
    assert [client_of(site).get(link).status_code for _ in range(2)] == [303, 401]


@pytest.mark.parametrize("database_url", [None])
def test_a_form_needs_its_own_token_and_a_login_leads_only_to_our_pages(site, accounts):
    browser, other = client_of(site), client_of(site)
    assert browser.post("/login", data={"name": "Ana", "password": PASSWORD}).status_code == 403
    for asked, reached in (("//example.org", "/"), ("/\\example.org", "/"), ("/studies/3", "/studies/3")):
        assert log_in(browser, "Ana", next=asked).headers["location"] == reached
    for token, status in (("", 403), (form_token(other.get("/login")), 403), (form_token(browser.get("/")), 303)):
        assert browser.post("/studies", data={"csrf_token": token}).status_code == status
    page = browser.get("/api/docs")
    assert (page.headers["cache-control"], "default-src 'self'" in page.headers["content-security-policy"]) == (
        "no-store",
        True,
    )
    assert not re.search(r'(src|href)="(https?:)?//', page.text)


def test_beyond_loopback_it_needs_tls_or_a_proxy_and_answers_only_that(make_site):
    with pytest.raises(ValidationError, match="tls or proxy is required"):
        Settings(console={"host": "0.0.0.0"})
    site = make_site(console={"host": "0.0.0.0", "proxy": "192.0.2.1"})
    site.service(AccountService).add_user("Ana", AccessRole.READER, PASSWORD)
    forwarded = {"headers": {"X-Forwarded-For": "192.0.2.77"}, "base_url": "https://testserver"}
    assert client_of(site, "admin", client=("192.0.2.2", 1), **forwarded).get("/api/models").status_code == 403
    cookie = log_in(client_of(site, client=("192.0.2.1", 1), **forwarded), "Ana").headers["set-cookie"]
    assert all(flag in cookie for flag in ("secure", "httponly", "samesite=lax"))
    assert site.events("login")[0]["address"] == "192.0.2.77"


def test_an_unforeseen_error_shows_and_logs_nothing_of_the_request(make_site, caplog):
    client = client_of(make_site(), "reader")
    caplog.set_level(logging.DEBUG, "worker")
    with mock.patch("worker.admin.browse.search.find", side_effect=ValueError(PATIENT_ID)):
        answers = [client.get("/api/studies", params={"patient_id": PATIENT_ID}), client.get("/studies")]
    assert [answer.status_code for answer in answers] == [500, 500]
    logged = "".join(record.getMessage() for record in caplog.records if record.name.startswith("worker"))
    assert "/api/studies: ValueError" in logged
    assert PATIENT_ID not in logged + "".join(answer.text for answer in answers)


def test_the_commands_store_only_hashes_and_revoke(make_site):
    site = make_site()
    status, printed = site.command("tokens", "add", "ris", "--role", "reader")
    client = client_of(site, headers={"Authorization": f"Bearer {printed.strip()}"})
    assert (status, client.get("/api/studies").json()) == (0, [])
    with mock.patch("worker.logs.configure"):
        arguments, variables = ["users", "add", "José", "--role", "admin"], {"WETREAD_DATA_DIR": str(site.folder.root)}
        runs = [
            CliRunner().invoke(commands, arguments, text, variables)
            for text in ("short\n", PASSWORD + "\r\n", PASSWORD)
        ]
    assert [str(run.exception or "") for run in runs] == [
        "a password has 8 to 1024 characters",
        "",
        "there is already a user 'José'",
    ]
    assert log_in(client_of(site), "José").status_code == 303
    stored = b"".join(path.read_bytes() for path in site.folder.root.glob("ledger.sqlite*"))
    assert b"$argon2id$" in stored
    assert printed.strip().encode() not in stored
    assert PASSWORD.encode() not in stored
    site.command("tokens", "revoke", "ris")
    assert client.get("/api/studies").status_code == 401
    assert re.search(r"ris +reader +\S+ +\S+", site.command("tokens", "list")[1])
