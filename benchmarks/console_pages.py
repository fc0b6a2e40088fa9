"""The time in which each page of the console answers, with a year of studies in the database.

python -m benchmarks.console_pages [sqlite|postgresql] [STUDIES]

Four studies are really read. The others are copies of their rows, with random flags: see tests/support/crowd.py.
A logged-in client asks for each page over loopback. The exit status is 1 if a median is over 300 ms.
"""

import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import date, timedelta
from functools import cache
from pathlib import Path

import httpx

from models.bundle import backbones
from models.bundle.folders import find_bundle
from models.inference.runtime.devices import choose_device
from models.inference.runtime.loading import load
from tests.support.console import PASSWORD, form_token, log_in, serving, with_thresholds
from tests.support.crowd import Crowd
from tests.support.films import corrupt, film
from tests.support.servers import Postgres
from tests.support.site import Site
from worker.admin.access.accounts import AccountService
from worker.admin.access.roles import AccessRole
from worker.admin.browse.summaries import StudyStatus
from worker.cli.common import print_table
from worker.settings import Settings

LIMIT_MS, ROUNDS = 300, 7
TODAY = date.today()


@cache
def reader(folder):
    bundle = find_bundle(folder)
    return load(bundle, backbones.verified(bundle.manifest.backbone), choose_device("cpu"))


def build(folder, url, studies):
    models = {"chest": {"trials": [with_thresholds(folder, "next", mass=0.2)]}}
    site = Site(Settings(data_dir=folder / "data", database_url=url, models=models), reader)
    site.process(film(), film(Modality="CT"), film(PatientBirthDate="20200101"), corrupt())
    Crowd(site, {1: 0.86, 2: 0.10, 3: 0.035, 4: 0.005}).add(studies - 4)
    site.service(AccountService).add_user("admin", AccessRole.ADMIN, PASSWORD)
    site.start_replay(since=TODAY - timedelta(days=30))
    return site


def pages(site, client, studies):
    """For each page, the addresses of its variants. A search is posted first, as a browser does."""

    def search(**form):
        return client.post("/studies", data=form | {"csrf_token": form_token(client.get("/routes"))}).headers[
            "location"
        ]

    year, spring = {"since": TODAY - timedelta(days=365)}, {"until": TODAY - timedelta(days=270)}
    (trial,) = site.in_force.router.on_trial("chest")
    return {
        "Overview": ["/", "/?span=year"],
        "Studies": ["/studies", f"/studies?after={2 * 2**31 + studies // 10}"],
        "Studies, by number": [search(text=text) for text in (f"C{studies // 2:07}", f"P{studies // 3:07}", "none")],
        "Studies, by date": [search(**year), search(**spring), search(**year, status="cancelled")],
        "Studies, by status": [search(status=status) for status in StudyStatus],
        "Studies, by model or finding": [
            *(search(model=model, status=status) for model in ("chest", "skin") for status in ("", "flagged")),
            *(search(finding=finding, **period) for finding in ("mass", "none") for period in ({}, spring)),
        ],
        "A study": ["/studies/1", f"/studies/{studies}"],
        "Review": ["/review"],
        "Models": ["/models", "/models/chest"],
        "Models, a trial": [f"/models/chest/trials/{trial.digest}"],
        "Routes": ["/routes"],
        "Audit": ["/audit", "/audit/replays/1"],
    }


def measure(client, address):
    """The medians of the elapsed time and of this process's processor time, in milliseconds."""
    times = []
    for _ in range(ROUNDS):
        started = time.perf_counter(), time.process_time()
        page = client.get(address).raise_for_status()
        times.append((time.perf_counter() - started[0], time.process_time() - started[1]))
        if address == "/review":  # So that each round has to draw a new study.
            action = page.text.split('class="verdict stack" method="post" action="')[1].split('"')[0]
            client.post(action, data={"csrf_token": form_token(page), "result": 1, "action": "skip"})
    return [round(1000 * statistics.median(column)) for column in zip(*times, strict=True)]


def main(database="sqlite", studies=100_000):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(Postgres()).new_database() if database == "postgresql" else None
        site = build(folder, url, int(studies))
        stack.callback(site.close)
        client = stack.enter_context(
            httpx.Client(base_url=stack.enter_context(serving(site)), trust_env=False, timeout=60)
        )
        log_in(client, "admin")
        rows = [
            (name, len(addresses), *max(measure(client, address) for address in addresses))
            for name, addresses in pages(site, client, int(studies)).items()
        ]
    print_table(("page", "variants", "slowest median, ms", "its processor time, ms"), rows)
    return int(any(row[2] > LIMIT_MS for row in rows))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
