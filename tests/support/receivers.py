"""Receivers of messages on loopback, which can be told to fail: HL7 over MLLP, a FHIR server and a webhook."""

import json
import ssl
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import BaseRequestHandler, ThreadingTCPServer
from types import SimpleNamespace

import hl7

from tests.support.needs import ROOT, installed, program
from tests.support.servers import HOST, free_port

_VALIDATE = """
const fhir = new (require(process.argv[1]).Fhir)();
const bundles = JSON.parse(require("fs").readFileSync(0, "utf8"));
const resources = bundles.flatMap(bundle => [bundle, ...bundle.entry.map(entry => entry.resource)]);
console.log(JSON.stringify(resources.flatMap(one => fhir.validate(one, {errorOnUnexpected: true}).messages)));
"""


def fhir_errors(*bundles):
    """What npm's `fhir`, which has the definitions of R4, finds wrong."""
    package = installed(ROOT / "build/fhir/node_modules/fhir", "it with `make validator`")
    command = [program("node", "nodejs"), "-e", _VALIDATE, package]
    run = subprocess.run(command, input=json.dumps(bundles), capture_output=True, text=True, check=True)
    return [message for message in json.loads(run.stdout) if message["severity"] in ("error", "fatal")]


def field(message, segment, number, component=1):
    """A value as the `hl7` package reads it, with its escapes undone."""
    return message.extract_field(segment, 1, number, 1, component, 1)


def ack(message, code="AA", control_id=None, more=""):
    header = "MSH|^~\\&|RIS||WETREAD||20260101000000||ACK^R01^ACK|1|P|2.5.1"
    return f"\x0b{header}\rMSA|{code}|{control_id or field(message, 'MSH', 10)}{more}\r\x1c\r".encode()


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    block_on_close = False


class Receiver:
    """It listens for the length of a `with` block, and can be stopped and started again within it."""

    def __init__(self, handler, certificates=None):
        self.port, self._handler, self._tls = free_port(), handler, None
        if certificates:
            self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificates / "hospital-ca.crt")
            self._tls.load_cert_chain(certificates / "pacs.crt", certificates / "pacs.key")
            self._tls.verify_mode = ssl.CERT_REQUIRED

    def start(self):
        self._server = _Server((HOST, self.port), self._handler)
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self, _signal=None):
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


class Ris(Receiver):
    """An HL7 receiver. `answer` gives the bytes of its answer. With None it hangs, and with b"" it hangs up."""

    def __init__(self, certificates=None):
        self.answer, self.received, self.accepted = ack, [], []
        ris = self

        class Handler(BaseRequestHandler):
            def handle(self):
                with suppress(OSError):
                    ris._serve(self.request)

        super().__init__(Handler, certificates)
        self.address = f"{HOST}:{self.port}"

    def _serve(self, link):
        frame = b""
        while not frame.endswith(b"\x1c\r"):
            if not (chunk := link.recv(65536)):
                return
            frame += chunk
        assert frame.startswith(b"\x0b")
        self.received.append(frame[1:-2])
        message = hl7.parse(frame[1:-2].decode())
        if (answer := self.answer(message)) is None:
            link.recv(1)
            return
        if answer == ack(message):
            self.accepted.append(message)
        link.sendall(answer)


class WebReceiver(Receiver):
    """A webhook at /hook/SECRET, and a FHIR server at /fhir. `answer`, a status and a body, overrides both."""

    def __init__(self):
        self.requests, self.resources, self.answer = [], {}, None
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                receiver.requests.append(request := SimpleNamespace(path=self.path, headers=self.headers, body=body))
                status, answer = receiver.answer or receiver._serve(request)
                self.send_response_only(status)
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

            do_GET = do_POST

        super().__init__(Handler)
        self.fhir, self.webhook = f"http://{HOST}:{self.port}/fhir", f"http://{HOST}:{self.port}/hook/SECRET"

    def bodies(self, path):
        return [json.loads(request.body) for request in self.requests if request.path.startswith(path)]

    def _serve(self, request):
        if request.path.startswith("/fhir/metadata"):
            return 200, {"resourceType": "CapabilityStatement", "fhirVersion": "4.0.1"}
        if request.path != "/fhir":
            return 200, {}
        entries = json.loads(request.body)["entry"]
        assert {entry["request"]["method"] for entry in entries} == {"PUT"}
        self.resources |= {entry["request"]["url"]: entry["resource"] for entry in entries}
        responses = [{"response": {"status": "200 OK"}} for _ in entries]
        return 200, {"resourceType": "Bundle", "type": "transaction-response", "entry": responses}
