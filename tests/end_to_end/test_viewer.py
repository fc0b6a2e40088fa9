"""What a radiologist sees in OHIF. The screenshots are left in the test's temporary folder."""

from io import BytesIO

import numpy as np
from PIL import Image
from selenium.common import WebDriverException
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By

from tests.support.films import film, saved
from tests.support.servers import HOST, Orthanc, storescu, wait_for
from tests.support.viewer import chromium, ohif
from worker.routing.defaults import DEFAULT_ROUTES

_VIEWPORT = '[data-cy="viewport-pane"]'


def test_the_findings_can_be_read_and_the_heat_map_shows(make_site, tmp_path):
    with Orthanc(tmp_path, web=True) as orthanc, ohif(orthanc) as address, chromium() as browser:
        pacs = {"name": "pacs", "ae_title": "PACS", "host": HOST, "port": orthanc.port}
        site, image = make_site(destinations=[pacs], routes=DEFAULT_ROUTES, worker={}), film()
        assert storescu(orthanc.port, saved(image, tmp_path), called="PACS").returncode == 0
        site.process(image)
        flagged = [finding for finding in site.jobs()[0]["findings"] if finding["flagged"]]
        browser.get(f"{address}/app-config.js")
        browser.execute_script("localStorage.shownTours = '[\"basicViewerTour\"]'")
        browser.get(f"{address}/viewer?StudyInstanceUIDs={image.StudyInstanceUID}")

        def show(description, shown):
            def attempt():
                (series,) = browser.find_elements(By.XPATH, f'//*[text()="{description}"]')
                ActionChains(browser).double_click(series).perform()
                return wait_for(lambda: shown(browser.find_element(By.CSS_SELECTOR, _VIEWPORT)), seconds=10)

            try:
                return wait_for(attempt, description, [ValueError, TimeoutError, WebDriverException], seconds=90)
            finally:
                browser.save_screenshot(tmp_path / f"{description}.png")

        def text_in_sight(viewport):
            """Without scrolling."""
            lines = browser.execute_script(_LINES_IN_SIGHT, viewport)
            return "Impression" in " ".join(lines) and "\n".join(lines)

        said = show(f"AI chest: {len(flagged)} flagged (unverified)", text_in_sight)
        for finding in flagged:
            assert f"FLAGGED, score {finding['score']:.4f}, threshold {finding['threshold']:.4f}" in said
        assert "Flagged: Mass" in said
        assert "UNVERIFIED" in said

        def banner_and_glow(viewport):
            red, green, blue = np.moveaxis(
                np.asarray(Image.open(BytesIO(viewport.screenshot_as_png)), int)[..., :3], 2, 0
            )
            amber = (red > 240) & (abs(green - 200) < 15) & (blue < 20)
            return amber.sum() > 5000 and ((red - green > 80) & (red - blue > 80)).sum() > 2000

        assert show("AI chest: heat map (unverified)", banner_and_glow)
        assert "UNVERIFIED MACHINE DRAFT" in show(
            f"AI chest-report: draft, {len(flagged)} flagged (unverified)", text_in_sight
        )


_LINES_IN_SIGHT = """
const walker = document.createTreeWalker(arguments[0], NodeFilter.SHOW_TEXT), lines = [];
const bottom = arguments[0].getBoundingClientRect().bottom;
while (walker.nextNode()) {
    if (walker.currentNode.parentElement.getBoundingClientRect().bottom <= bottom) lines.push(walker.currentNode.data);
}
return lines;
"""
