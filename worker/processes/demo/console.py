"""`wetread demo --console`: the demo's film as several studies, in the states that an operator meets."""

import os
import signal
import sys
from contextlib import closing, suppress
from datetime import date
from io import BytesIO

from pydicom import dcmread, uid

from worker.actors import Actor
from worker.admin.access.accounts import AccountService
from worker.admin.access.credentials import new_secret
from worker.admin.access.roles import AccessRole
from worker.admin.deployments.repair import RepairService
from worker.admin.jobs import JobService
from worker.db.job_filter import JobFilter
from worker.db.states import UNFINISHED
from worker.errors import UnavailableError
from worker.processes.demo.stand_ins import REFUSED_PATIENT, SITES_OWN, DemoSite, demo_film, demo_site, say
from worker.settings.loading import load_settings

_USER = "demo"
_STUDIES: dict[str, dict[str, object]] = {
    "Withdrawn": {},
    "Damaged": {"PixelData": bytes(1000)},
    "Child": {"PatientBirthDate": f"{date.today().year - 4}0101"},
    "Knee": {"BodyPartExamined": "KNEE", "StudyDescription": "Knee, by its header"},
    "Refused": {"PatientID": REFUSED_PATIENT},
    "Chest": {},
}
"""Each study's name, with what is changed in the film to bring it into its state."""


def run_console_demo() -> None:
    """Start a daemon with its console, send it some studies, print a login link, and stay up until Ctrl-C."""
    for name in filter(SITES_OWN.match, list(os.environ)):  # This process reads the demo's settings too.
        del os.environ[name]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # So that the daemon ends, and the folder is removed.
    with suppress(KeyboardInterrupt), demo_site(with_console=True) as site:
        for number, (name, changes) in enumerate(_STUDIES.items(), start=1):
            site.send(_study(number, name, changes))
        say(f"Sent the chest film RG1 as {len(_STUDIES)} studies. Waiting for the model.")
        say(f"\nOpen the console with this link. It works once:\n\n  {_prepare(site)}\n\nCtrl-C ends the demo.")
        site.daemon.wait()
        raise UnavailableError("the demo's daemon has ended")


def _study(number: int, name: str, changes: dict[str, object]) -> bytes:
    film = dcmread(BytesIO(demo_film()))
    film.StudyInstanceUID, film.SeriesInstanceUID, film.SOPInstanceUID = (uid.generate_uid() for _ in range(3))
    film.file_meta.MediaStorageSOPInstanceUID = film.SOPInstanceUID
    film.PatientName, film.PatientID, film.AccessionNumber = f"Demo^{name}", f"DEMO-{number}", f"A10{number}"
    film.StudyDate, film.StudyDescription = f"{date.today():%Y%m%d}", "Chest PA"
    for keyword, value in changes.items():
        setattr(film, keyword, value)
    film.save_as(stream := BytesIO())
    return stream.getvalue()


def _prepare(site: DemoSite) -> str:
    """Wait until every study has been read, withdraw the first one's result, and return a login link."""
    jobs = JobService.open(load_settings(site.config), Actor("the demo"))

    def all_read() -> bool:
        listed = jobs.jobs(JobFilter()).items
        return len({job.study_uid for job in listed}) == len(_STUDIES) and all(
            job.status not in UNFINISHED for job in listed
        )

    with closing(jobs.database):
        site.wait_until(all_read)
        RepairService(jobs.settings, jobs.database, jobs.actor).withdraw(JobFilter(accession="A101"), dry_run=False)
        accounts = AccountService(jobs.settings, jobs.database, jobs.actor)
        accounts.add_user(_USER, AccessRole.ADMIN, password=new_secret())  # Nobody learns it.
        return accounts.login_link(_USER)
