"""Destinations behind TLS, against DCMTK, and STOW-RS, against Orthanc."""

import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO

import pytest
from sqlalchemy import select

from dicom_node.files import parse_header
from tests.support.films import film
from tests.support.servers import HOST, Orthanc, storescp
from worker.channels import web_peer_of
from worker.ledger.tables import Delivery


def errors(site):
    with site.ledger.read() as session:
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
        assert "answers" in web_peer_of(site.settings.outlets[0]).probe()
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
