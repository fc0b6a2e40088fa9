"""What STOW-RS sends, and where."""

import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pytest

from dicom_node.errors import InterruptedStoreError, PeerError, RefusedError
from dicom_node.net.stow import WebPeer
from tests.support.films import encoded, film
from tests.support.results import every_kind
from tests.support.servers import HOST, free_port
from worker.settings.sections import Tls


@contextmanager
def web_server(status=200, headers=(), certificates=None):
    """Gives its URL and the requests that it got. It confirms nothing, and with no status it does not answer."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
            if status:
                self.send_response_only(status)
                for header in headers:
                    self.send_header(*header)
                self.end_headers()

        do_GET = do_POST

    with HTTPServer((HOST, 0), Handler) as server:
        if certificates:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificates / "pacs.crt", certificates / "pacs.key")
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"{'https' if certificates else 'http'}://{HOST}:{server.server_port}", requests
        finally:
            server.shutdown()


def send_unconfirmed(url, content):
    with pytest.raises((PeerError, RefusedError), match="did not confirm"):
        WebPeer(url, None, None).store(content)


def test_the_stored_bytes_are_sent_unchanged_each_time():
    misdeclared = encoded(film(SpecificCharacterSet="ISO_IR 192")).replace(b"Zzyzx", b"Z\xfc\xdfzx")
    large = encoded(film(np.zeros((1000, 1000), np.uint16)))
    with web_server() as (url, requests):
        for content in (misdeclared, large, *(one.content for one in every_kind())):
            send_unconfirmed(url, content)
            send_unconfirmed(url, content)
            first, second = requests[-2:]
            assert first.body == second.body
            assert first.body.partition(b"\r\n\r\n")[2].rpartition(b"\r\n--")[0] == content


def test_the_request_names_the_host_with_its_port():
    with web_server() as (url, requests):
        send_unconfirmed(f"{url}/dicom-web/", encoded(film()))
        WebPeer(url, None, None).probe()
    assert [one.path for one in requests] == ["/dicom-web/studies", "/studies?StudyInstanceUID=2.25.0"]
    assert [one.headers["Host"] for one in requests] == [url.removeprefix("http://")] * 2


def test_a_proxy_and_a_netrc_in_the_environment_are_not_used(monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login someone password made-up")
    with web_server() as (proxy, proxied), web_server() as (url, requests):
        variables = {"NETRC": str(tmp_path / "netrc"), "http_proxy": proxy, "no_proxy": "", "NO_PROXY": ""}
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        send_unconfirmed(url, encoded(film()))
    assert proxied == []
    assert [one.headers["Authorization"] for one in requests] == [None]


@pytest.mark.parametrize("status", [302, 307, 503])
def test_there_is_one_request_whatever_the_answer_asks_for(status):
    with web_server() as (elsewhere, followed), web_server(status, [("Location", elsewhere)]) as (url, requests):
        send_unconfirmed(url, encoded(film()))
        with pytest.raises(PeerError, match=f"HTTP {status}"):
            WebPeer(url, None, None).probe()
    assert (len(requests), followed) == (2, [])


def test_only_the_authority_in_the_settings_is_trusted(certificates):
    tls = Tls(ca=certificates / "hospital-ca.crt").client()
    trusted = tls.cert_store_stats()
    with web_server(certificates=certificates) as (url, requests):
        WebPeer(url, None, tls).probe()
        with pytest.raises(PeerError, match=r"cannot be reached.*certificate verify failed"):
            WebPeer(url, None, Tls().client()).probe()
        with pytest.raises(PeerError, match=r"cannot be reached.*Hostname mismatch"):
            WebPeer(url.replace(HOST, "localhost"), None, tls).probe()
    assert (len(requests), tls.cert_store_stats()) == (1, trusted)


def test_a_service_that_is_away_is_told_from_one_that_breaks_off():
    with pytest.raises(PeerError, match="cannot be reached: Connection refused"):
        WebPeer(f"http://{HOST}:{free_port()}", None, None).store(encoded(film()))
    with web_server(None) as (url, _), pytest.raises(InterruptedStoreError, match="RemoteDisconnected"):
        WebPeer(url, None, None).store(encoded(film()))
