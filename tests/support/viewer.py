"""The real OHIF viewer in Chromium, in front of an Orthanc."""

import json
import os
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from selenium import webdriver

from tests.support.needs import ROOT, installed, program
from tests.support.servers import HOST, http_open

_SOURCE = {
    "namespace": "@ohif/extension-default.dataSourcesModule.dicomweb",
    "sourceName": "pacs",
    "configuration": {
        "name": "pacs",
        "qidoRoot": "/dicom-web",
        "wadoRoot": "/dicom-web",
        "imageRendering": "wadors",
        "thumbnailRendering": "wadors",
        "omitQuotationForMultipartRequest": True,
    },
}
_SETTINGS = {
    "routerBasename": "/",
    "extensions": [],
    "modes": [],
    "showWarningMessageForCrossOrigin": False,
    "showCPUFallbackMessage": False,
    "useCPURendering": True,
    "investigationalUseDialog": {"option": "never"},
    "defaultDataSourceName": "pacs",
    "dataSources": [_SOURCE],
}
_REPLACED = {"/app-config.js": f"window.config = {json.dumps(_SETTINGS)};", "/init-service-worker.js": ""}
"""The package's own two name outside hosts."""


@contextmanager
def ohif(orthanc):
    """Gives its address. It passes DICOMweb on, so that the browser sees one origin."""
    folder = installed(ROOT / "build/ohif", "it with `make viewer`")

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            with suppress(OSError):
                self._get(self.path.partition("?")[0])

        def _get(self, path):
            if path.startswith("/dicom-web"):
                with http_open(orthanc.url + self.path, {"Accept": self.headers["Accept"]}) as answer:
                    return self._send(answer.headers["Content-Type"], answer.read())
            if path in _REPLACED:
                return self._send("text/javascript", _REPLACED[path].encode())
            self.path = path if (folder / path[1:]).is_file() else "/index.html"
            return super().do_GET()

        def _send(self, kind, content):
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://{HOST}:{server.server_port}"
        finally:
            server.shutdown()


def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium", "chromium")
    quiet = (
        "disable-quic disable-background-networking disable-component-update disable-sync no-first-run no-proxy-server"
    )
    for flag in (
        *quiet.split(),
        "headless",
        "disable-gpu",
        "window-size=1600,1100",
        *["no-sandbox"] * (os.geteuid() == 0),
    ):
        options.add_argument(f"--{flag}")
    options.add_argument(f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}")
    return webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver", "chromium-driver")))
