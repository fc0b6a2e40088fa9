"""Destinations behind TLS, against DCMTK, and STOW-RS, against Orthanc."""

import socket
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO

import pytest
from sqlalchemy import select

from dicom_node.dataset.files import parse_header
from tests.support.films import encoded, film
from tests.support.needs import program
from tests.support.servers import HOST, Orthanc, Server, free_port, storescp
from worker.db.tables import Delivery
from worker.delivery.transports import web_peer_of
from worker.errors import UnavailableError
from worker.processes import broker
from worker.settings import Settings
from worker.settings.destinations import Destination

REFUSAL_IN_JSON = '{"00081198": {"vr": "SQ", "Value": [{"00081197": {"vr": "US", "Value": [%d]}}]}}'
REFUSAL_IN_XML = (
    '<NativeDicomModel><DicomAttribute tag="00081198"><Item><DicomAttribute tag="00081197">'
    '<Value number="1">%d</Value></DicomAttribute></Item></DicomAttribute></NativeDicomModel>'
)


def errors(site):
    with site.database.read() as session:
        return {row.destination: row.error for row in session.scalars(select(Delivery))}


def test_c_store_over_tls_checks_both_certificates(make_site, certificates, tmp_path):
    trust = {"ca": certificates / "hospital-ca.crt"}
    ours = {"certificate": certificates / "wetread.crt", "key": certificates / "wetread.key"}
    terms = {"right": trust | ours, "anonymous": trust, "untrusted": ours, "plain": None}
    (tmp_path / "pacs").mkdir()
    with storescp(
        "+tls", "pacs.key", "pacs.crt", "+cf", "hospital-ca.crt", "-od", tmp_path / "pacs", cwd=certificates
    ) as port:
        nodes = [
            {"name": name, "tls": tls, "ae_title": "PACS", "host": HOST, "port": port} for name, tls in terms.items()
        ]
        site = make_site(destinations=[*nodes, {**nodes[0], "name": "misnamed", "host": "localhost"}])
        site.process(film())
    failed = errors(site)
    assert (failed.pop("right"), len(list((tmp_path / "pacs").iterdir()))) == (None, 2)
    assert all("cannot be reached" in error for error in failed.values())
    assert "certificate verify failed" in failed["untrusted"]
    assert "Hostname mismatch" in failed["misnamed"]


def test_stow_rs_into_orthanc_with_a_password(make_site, tmp_path):
    with Orthanc(tmp_path, web=True, password="secret") as orthanc:
        login = {"url": f"{orthanc.url}/dicom-web/", "username": "wetread", "password": "secret"}
        wrong = [{**login, "name": "locked", "password": "guess"}, {**login, "name": "lost", "url": orthanc.url}]
        site = make_site(destinations=[{**login, "name": "web"}, *wrong], worker={})
        site.process(image := film())
        assert orthanc.json("/statistics")["CountInstances"] == 3
        assert {report.PatientID for report in orthanc.reports(image.StudyInstanceUID)} == {image.PatientID}
        assert "answers" in web_peer_of(site.settings.active_destinations[0]).probe()
    failed = errors(site)
    assert (failed["web"], "HTTP 401" in failed["locked"], "HTTP 40" in failed["lost"]) == (None, True, True)
    assert "secret" not in str(site.events())


@contextmanager
def web_server(status, body, certificates):
    """`body` makes the answer from the object's UID."""
    tokens = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            content = self.rfile.read(int(self.headers["Content-Length"])).partition(b"\r\n\r\n")[2]
            tokens.append(self.headers["Authorization"])
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body.replace("UID", parse_header(BytesIO(content)).SOPInstanceUID).encode())

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates / "pacs.crt", certificates / "pacs.key")
    with HTTPServer((HOST, 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"https://{HOST}:{server.server_port}", tokens
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("status", "body", "delivered"),
    [
        (202, '{"00081199": {"Value": [{"00081155": "UID", "00081196": 45056}]}}', True),
        (202, '{"00081198": {"Value": [{"00081155": "UID", "00081197": 272}]}}', False),
        (409, REFUSAL_IN_JSON % 45070, True),
        (409, REFUSAL_IN_XML % 273, True),
        (409, REFUSAL_IN_JSON % 43264, False),
        (200, "<h1>Please log in</h1>", False),
        (307, "UID", False),
    ],
)
def test_only_an_answer_that_confirms_the_object_counts(make_site, certificates, status, body, delivered):
    with web_server(status, body, certificates) as (url, tokens):
        tls = {"ca": certificates / "hospital-ca.crt"}
        site = make_site(destinations=[{"name": "web", "url": url, "token": "abc", "tls": tls, "objects": "text"}])
        site.process(film())
    assert (tokens, len(site.events("delivered"))) == (["Bearer abc"], delivered)


@pytest.mark.parametrize(("status", "said"), [(409, "failure reason 43264 (0xA900)"), (500, "HTTP 500")])
def test_a_refusal_is_shown_and_does_not_keep_the_next_object_back(make_site, certificates, status, said):
    with web_server(status, REFUSAL_IN_JSON % 43264, certificates) as (url, requests):
        site = make_site(destinations=[{"name": "web", "url": url, "tls": {"ca": certificates / "hospital-ca.crt"}}])
        site.process(film())
    assert said in errors(site)["web"]
    assert len(requests) >= 2


def test_a_rotated_secret_is_read_again(make_site, certificates, tmp_path):
    (secret := tmp_path / "secret").write_text("old\n")
    with web_server(200, "UID", certificates) as (url, sent):
        web = {"url": url, "tls": {"ca": certificates / "hospital-ca.crt"}, "objects": "text"}
        logins = [{"name": "token", "token_file": secret}, {"name": "basic", "username": "u", "password_file": secret}]
        site = make_site(destinations=[web | login for login in logins])
        secret.write_text("new\n")
        site.process(film())
    assert sent == ["Bearer new", "Basic dTpuZXc="]


@pytest.mark.parametrize("login", [{"token": "abc"}, {"username": "u", "password": "abc"}])
def test_a_secret_is_never_sent_to_another_machine_in_the_clear(login):
    for url in ("https://archive.example.org", "http://localhost:8042", "http://[::1]/web"):
        assert Destination(name="web", url=url, **login).authorization()
    with pytest.raises(ValueError, match="in the clear"):
        Destination(name="web", url="http://archive.example.org", **login)


def test_the_certificate_and_name_of_redis_are_checked(certificates):
    port = free_port()
    options = f"--port 0 --tls-port {port} --tls-cert-file pacs.crt --tls-key-file pacs.key --tls-auth-clients no"
    command = [program("redis-server", "redis-server"), "--bind", HOST, "--save", "", *options.split()]
    trusting = f"?ssl_ca_certs={certificates / 'hospital-ca.crt'}"
    with Server(command, lambda: socket.create_connection((HOST, port)).close() is None, cwd=certificates):
        assert str(port) in broker.check(Settings(broker_url=f"rediss://{HOST}:{port}/0{trusting}"))
        for host, query in ((HOST, ""), (HOST, "?ssl_cert_reqs=none"), ("localhost", trusting)):
            with pytest.raises(UnavailableError, match="certificate verify failed"):
                broker.check(Settings(broker_url=f"rediss://{host}:{port}/0{query}"))


def test_an_authority_is_judged_alike_on_every_python(certificates, monkeypatch):
    """The tests' authority has no key usage, which the default of Python 3.13 refuses."""

    def strict_by_default(create=ssl.create_default_context, **options):
        (context := create(**options)).verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict_by_default)
    with web_server(200, "UID", certificates) as (url, _):
        destination = Destination(name="web", url=url, tls={"ca": certificates / "hospital-ca.crt"})
        assert web_peer_of(destination).store(encoded(film())) == "HTTP 200"
