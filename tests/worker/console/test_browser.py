"""Each page's job, done in Chromium. The tests share one installation and one browser."""

import json
import zipfile
from types import SimpleNamespace

import pytest
from selenium.common import NoSuchElementException, StaleElementReferenceException, WebDriverException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

from models.bundle.folders import find_bundle
from tests.support.console import PASSWORD, actions, serving, with_thresholds
from tests.support.films import corrupt, film, saved
from tests.support.needs import ROOT, installed
from tests.support.servers import wait_for
from tests.support.site import Site
from tests.support.viewer import chromium
from worker.admin.access.accounts import AccountService
from worker.admin.access.roles import AccessRole
from worker.settings import Settings

MARKUP = "<script>alert(1)</script>"
LONG = "W" * 64


class Browser(SimpleNamespace):
    def open(self, path):
        self.driver.get(self.address + path)
        return self

    def log_in(self, role):
        if self.role != role:
            link = self.site.service(AccountService).login_link(role)
            self.open(link.removeprefix(self.site.settings.console.url))
            self.role = role
        return self

    def one(self, selector):
        return self.driver.find_element("css selector", selector)

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def shows(self, text, selector="main"):
        return wait_for(lambda: text in self.one(selector).text, text, [WebDriverException], seconds=60)

    def until(self, action, what):
        """A part of a page may refresh itself between the finding of an element and its use. Then it is found anew."""
        return wait_for(action, what, [NoSuchElementException, StaleElementReferenceException], seconds=60)

    def click_on(self, selector):
        self.until(lambda: self.one(selector).click() or True, selector)

    def click(self, text):
        def last_shown():
            buttons = self.driver.find_elements("xpath", f'//*[self::button or self::a][normalize-space()="{text}"]')
            shown = [button for button in buttons if button.is_displayed()]
            return shown and (shown[-1].click() or True)

        self.until(last_shown, text)

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def find_study(self, text):
        self.open("/").press("/", text, Keys.ENTER)
        self.shows(text, "table.studies")
        self.click_on(".row-link")
        self.shows("Timeline")
        self.wait_for_load()

    def wait_for_load(self):
        wait_for(lambda: self.driver.execute_script("return document.readyState") == "complete")

    def resize(self, width, scheme):
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})


@pytest.fixture(scope="module")
def browser(tmp_path_factory, readers):
    folder = tmp_path_factory.mktemp("console")
    chest = {"bundle": with_thresholds(folder, "keen", cardiomegaly=1e-4, pneumothorax=1e-4), "trials": ["chest.nih"]}
    routes = [{"name": model, "model": model, "tags": {"Modality": "CR"}} for model in ("chest", "chest-report")]
    with chromium() as driver:
        site = Site(Settings(data_dir=folder / "data", models={"chest": chest}, routes=routes), readers)
        for role in AccessRole:
            site.service(AccountService).add_user(role, role, PASSWORD)
        names = {"PatientName": f"{MARKUP}^{LONG[:30]}", "PatientID": LONG, "StudyDescription": MARKUP + LONG[:30]}
        site.process(film(StudyInstanceUID="1.2.3", AccessionNumber="<b>bold</b>", **names))
        driver.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(folder)})
        with serving(site) as address:
            yield Browser(
                site=site, driver=driver, address=address, folder=folder, role=None, trial=find_bundle("chest").digest
            )
        site.close()


def test_an_operator_logs_in_learns_why_a_study_has_no_result_and_puts_others_right(browser):
    site = browser.site
    site.process(
        film(AccessionNumber="CT1", Modality="CT"), corrupt(AccessionNumber="BAD1"), film(AccessionNumber="OK1")
    )
    browser.driver.delete_all_cookies()
    browser.open("/routes").one("[name=name]").send_keys("operator", Keys.TAB, PASSWORD, Keys.ENTER)
    browser.role = "operator"
    browser.shows("Routes in force")
    browser.one("[type=file]").send_keys(str(saved(film(Modality="MR"), browser.folder)))
    browser.shows("No route takes this file")
    browser.shows("Modality is 'MR', and the route wants CR")

    browser.open("/").shows("chest-report has a route but no live worker\nStart wetread work")
    assert browser.all(".plot .bar")
    browser.find_study("CT1")
    browser.shows("chest, chest-report: the route does not take its Modality CT", "#why")
    browser.find_study("BAD1")
    browser.shows("cannot be shown")
    browser.click_on("[data-model=chest] [action$=retry] button")
    browser.shows("is queued again")
    site.work()
    browser.shows("No result from chest: the pixel", "#why")  # With no reload.

    browser.find_study("OK1")
    browser.shows("Possible", ".draft")
    assert browser.until(lambda: browser.one(".picture img").get_property("naturalWidth"), "the picture") == 460
    assert browser.one(".regions").is_displayed()
    browser.press("r")
    assert not browser.one(".regions").is_displayed()
    for name, label, answer in (
        ("resend", "Resend", "will go to folder"),
        ("withdraw", "Withdraw", "No result from chest: an operator withdrew it"),
        ("reread", "Read again", "queued to be read again"),
    ):
        browser.click_on(f"[data-model=chest] [popovertarget^={name}]")
        browser.one(":popover-open").find_element("xpath", f'.//button[.="{label}"]').click()
        browser.shows(answer)
    site.process()
    browser.shows("Pneumothorax", "[data-model=chest]")
    assert [event["operator"] for event in site.events("withdrawn")] == ["operator (user)"] * 2


def test_studies_are_filtered_and_the_list_updates_by_itself(browser):
    browser.log_in("reader").open("/studies")
    Select(browser.one("[name=finding]")).select_by_visible_text("Pneumothorax")
    browser.one("[name=text]").send_keys("NEW-PATIENT", Keys.ENTER)
    browser.shows("No such study is here")
    browser.site.process(film(PatientID="NEW-PATIENT"))
    browser.shows("Pneumothorax", "#studies")
    assert "NEW-PATIENT" not in browser.driver.current_url


def test_a_reader_reviews_by_keyboard_and_the_model_s_page_counts_it(browser):
    browser.site.process(film(), film(), film())
    browser.log_in("reader").open("/review")
    for count, keys in enumerate(["a", "d", ["1", "m", Keys.SPACE, "n", "a note", Keys.ENTER]], start=1):
        browser.press(*keys)
        browser.shows(f"{count} reviewed today")
        browser.wait_for_load()
    said = [{label for label, there in event["present"].items() if there} for event in browser.site.events("verdict")]
    assert said == [{"pneumothorax", "cardiomegaly"}, set(), {"cardiomegaly", "atelectasis"}]
    browser.open("/models").click("Chest X-ray findings")
    browser.shows("Pneumothorax 33% ", "#agreement")
    browser.shows(" 3 1, 2 0", "#agreement")
    assert browser.all("#over-time .range")
    browser.click("Compare with the live model")
    browser.shows("Only live flags")


def test_an_auditor_verifies_replays_and_exports(browser):
    site = browser.site
    browser.log_in("auditor").open("/audit").one("textarea").send_keys(f"1:{'0' * 64}")
    browser.click("Verify the chain")
    browser.shows("The chain has been rewritten")
    browser.click("Verify the chain")
    browser.shows("The chain is intact")
    today = browser.one("[action$=replays] [name=since]").get_property("value")
    browser.driver.execute_script("document.querySelector('[action$=export] [name=until]').value = arguments[0]", today)
    browser.click("Download the export")
    (export,) = wait_for(lambda: list(browser.folder.glob(f"*{today}.zip")))
    assert "1.2.3" in zipfile.ZipFile(export).read("results.csv").decode()
    assert site.command("audit", "verify", "--export", export)[0] == 0
    Select(browser.one("[name=model]")).select_by_visible_text("chest")
    browser.one("[name=accession]").send_keys("<b>bold</b>", Keys.ENTER)
    browser.shows("Replayed 0 of 2 jobs")
    site.work()
    browser.shows("Every job was reproduced")


TRY_ALL = """
const [actions, done] = arguments, csrf_token = document.querySelector("[name=csrf_token]").value;
const statuses = [];
(async () => {
  for (const [method, path, form] of actions) {
    const body = form && new URLSearchParams({...form, csrf_token});
    statuses.push((await fetch(path, {method, body, redirect: "manual"})).status);
  }
})().then(() => done(statuses));
"""


@pytest.mark.parametrize("role", list(AccessRole))
def test_each_role_is_offered_and_allowed_its_own_actions_alone(browser, role):
    browser.log_in(role).open("/studies/1")
    offered = {
        name: bool(browser.all(f"[action$={name}], [href$={name}]"))
        for name in ("withdraw", "verdict", "review", "audit")
    }
    roles = {"withdraw": "operator", "verdict": "reader", "review": "reader", "audit": "auditor"}
    assert offered == {name: role in (needed, "admin") for name, needed in roles.items()}
    of_pages = [one for one in actions(browser.trial) if not one[1].startswith(("/api", "/dicom-web"))]
    statuses = browser.driver.execute_async_script(TRY_ALL, [one[:3] for one in of_pages])
    assert max(statuses) < 500
    refused = [one[:2] for one, status in zip(of_pages, statuses, strict=True) if status == 403]
    assert refused == [one[:2] for one in of_pages if role not in one[3]]
    browser.open("/")  # It takes the last notice.


def test_every_page_passes_axe_fits_a_phone_and_keeps_a_tag_s_text_as_text(browser):
    axe = installed(ROOT / "build/axe.min.js", "it with `make viewer`").read_text()
    browser.site.process(film())
    browser.log_in("admin").open("/studies/1").shows(f"{MARKUP}, {LONG[:30]}", "h1")
    browser.driver.get_log("browser")
    pages = [
        "/",
        "/studies",
        "/studies/1",
        "/review",
        "/models",
        "/models/chest",
        f"/models/chest/trials/{browser.trial}",
    ]
    faults = []
    for path in (*pages, "/routes", "/audit", "/api/docs", "/login"):
        browser.open(path).driver.execute_script(axe)
        assert not browser.all("main script, table b")
        browser.driver.execute_script(
            "document.querySelectorAll('section > details:nth-of-type(-n+2)').forEach(one => one.open = true)"
        )
        for width, scheme, rules in (
            (360, "dark", ["color-contrast", "scrollable-region-focusable"]),
            (1400, "light", None),
        ):
            browser.resize(width, scheme)
            options = {"resultTypes": ["violations"]} | ({"runOnly": rules} if rules else {})
            run = f"axe.run({json.dumps(options)}).then(found => arguments[0](found.violations))"
            faults += [
                (path, scheme, one["id"], one["nodes"][0]["html"]) for one in browser.driver.execute_async_script(run)
            ]
            if browser.driver.execute_script("return document.documentElement.scrollWidth") > width:
                faults.append((path, width, "too wide"))
    assert faults == []
    assert browser.driver.get_log("browser") == []  # A request to another host, or a script's error, would be here.
