"""The real OHIF viewer in Chromium, in front of an Orthanc."""

import json
import os
import re
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO

import numpy as np
from PIL import Image
from selenium import webdriver
from selenium.common import WebDriverException
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By

from tests.support.needs import ROOT, installed, program
from tests.support.servers import HOST, http_open, wait_for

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
    "investigationalUseDialog": {"option": "never"},
    "defaultDataSourceName": "pacs",
    "dataSources": [_SOURCE],
}
_REPLACED = {"/app-config.js": f"window.config = {json.dumps(_SETTINGS)};", "/init-service-worker.js": ""}
"""The package's own two name outside hosts."""
_VIEWPORT = '[data-cy="viewport-pane"]'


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


def chromium(webgl=False):
    """OHIF draws no overlay of an SR without WebGL, which SwiftShader gives on the processor."""
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium", "chromium")
    quiet = (
        "disable-quic disable-background-networking disable-component-update disable-sync no-first-run no-proxy-server"
    )
    for flag in (
        *quiet.split(),
        "headless",
        *(["use-angle=swiftshader", "enable-unsafe-swiftshader"] if webgl else ["disable-gpu"]),
        "window-size=1600,1100",
        *["no-sandbox"] * (os.geteuid() == 0),
    ):
        options.add_argument(f"--{flag}")
    options.add_argument(f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}")
    return webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver", "chromium-driver")))


class Viewer:
    """One browser with OHIF in it, used as a radiologist would."""

    def __init__(self, browser, address):
        self.browser, self.address = browser, address
        browser.get(f"{address}/app-config.js")
        browser.execute_script("localStorage.shownTours = '[\"basicViewerTour\"]'")

    def open(self, image):
        """Opens an image's study at that image, and waits until it is drawn.

        Left to itself, OHIF may start with a slide, and it never cancels the loading of one. If another series is
        opened meanwhile, the slide is drawn over it and stays. With a series named, OHIF lists all the others first.
        """
        query = f"StudyInstanceUIDs={image.StudyInstanceUID}&initialSeriesInstanceUID={image.SeriesInstanceUID}"
        self.browser.get(f"{self.address}/viewer?{query}")
        self.browser.execute_script(_WATCH_FOR_ERRORS)
        self._wait_for(lambda: "W:" in self.viewport.text, "the first image's window")

    def show(self, description, shown):
        """Opens the series of that description, waits until `shown()` gives something, and returns that."""
        return self._double_click(f'//*[@data-cy="series-description-label"][text()="{description}"]', shown)

    def show_first_image(self, shown):
        return self._double_click('//*[@data-cy="study-browser-thumbnail"]', shown)

    def _double_click(self, path, shown):
        def attempt():
            series = self.browser.find_element(By.XPATH, path)
            self.browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", series)
            ActionChains(self.browser, duration=0).double_click(series).perform()
            return wait_for(shown, ignoring=[WebDriverException], seconds=30)

        return self._wait_for(attempt, path)

    def _wait_for(self, condition, what):
        try:
            return wait_for(condition, what, [TimeoutError, WebDriverException])
        except TimeoutError as error:
            panes = [pane.text for pane in self.browser.find_elements(By.CSS_SELECTOR, _VIEWPORT)]
            error.add_note(
                f"The viewport says {panes}. A slide is drawn: {self.shows_slide()}. Errors: {self.errors()}"
            )
            raise

    def shows_slide(self):
        return bool(self.browser.find_elements(By.CSS_SELECTOR, f"{_VIEWPORT} .ol-viewport canvas"))

    @property
    def viewport(self):
        return self.browser.find_element(By.CSS_SELECTOR, _VIEWPORT)

    def pixels(self):
        return np.asarray(Image.open(BytesIO(self.viewport.screenshot_as_png)).convert("RGB"), int)

    def must_scroll(self):
        """Whether a text in the viewport goes past its lower or its right edge."""
        text = self.viewport.find_element(By.CSS_SELECTOR, ".overflow-auto")
        return any(text.get_property(f"scroll{way}") > text.get_property(f"client{way}") for way in ("Height", "Width"))

    def redrawn(self):
        """Changes the window a little. OHIF can draw an image before it knows its overlay, and then waits for input."""
        ActionChains(self.browser, duration=0).drag_and_drop_by_offset(self.viewport, 2, 2).perform()
        return self

    def overlay(self):
        """The words that are drawn over the image."""
        return " ".join(
            one.get_property("textContent")
            for one in self.viewport.find_elements(By.CSS_SELECTOR, "svg.svg-layer text")
        )

    def outlines(self):
        """Left, top, right and bottom of each line that is drawn over the image, in pixels of the viewport."""
        lines = self.viewport.find_elements(By.CSS_SELECTOR, "svg.svg-layer polyline")
        points = [np.array(re.split("[ ,]+", line.get_attribute("points").strip()), float) for line in lines]
        return [[min(one[::2]), min(one[1::2]), max(one[::2]), max(one[1::2])] for one in points]

    def errors(self):
        """Each uncaught error and each pop-up message since the study was opened."""
        return self.browser.execute_script("return [...window.errorsSeen]")


_WATCH_FOR_ERRORS = """
const seen = window.errorsSeen = new Set();
addEventListener("error", event => seen.add(event.message));
addEventListener("unhandledrejection", event => seen.add(String(event.reason)));
new MutationObserver(() => document.querySelectorAll("[data-sonner-toast]").forEach(toast => seen.add(toast.innerText)))
    .observe(document.body, {childList: true, subtree: true});
"""
