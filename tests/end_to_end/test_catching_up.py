"""Catch-up in the daemon, beside an Orthanc that forwards with the shipped script."""

from collections import Counter
from datetime import date

from tests.support.commands import CHEST_ONLY, Installation, json_lines
from tests.support.films import beside, chest, film, saved
from tests.support.needs import ROOT
from tests.support.servers import Orthanc, storescu, wait_for


def test_studies_that_arrive_while_wetread_is_stopped_are_read_after_its_start(tmp_path):
    today = f"{date.today():%Y%m%d}"
    before, partly, missed, unforwarded = (film(StudyDate=today, AccessionNumber=f"A{number}") for number in range(4))
    rest = beside(partly, chest(1.1), StudyDate=today, AccessionNumber="A1")
    site = Installation(tmp_path, CHEST_ONLY)
    with Orthanc(tmp_path, site.port, LuaScripts=[str(ROOT / "deploy/orthanc/forward.lua")]) as orthanc, site:
        # At first there is only the search at the start. Another could fetch an image that is about to be forwarded.
        site.config.write_text(f"{site.config.read_text()}{orthanc.destination}catch_up = true\n")

        def acquire(*images, **options):
            paths = [saved(image, tmp_path) for image in images]
            assert storescu(orthanc.port, *paths, called="PACS", **options).returncode == 0

        def forwarding_has_ended():
            return all(job["State"] in ("Success", "Failure") for job in orthanc.json("/jobs?expand"))

        listener = site.start("listen")
        site.wait(listener, lambda: "catch-up has begun" in site.log.read_text())
        acquire(before, partly)
        site.wait(listener, lambda: len(site.jobs()) == 2)
        listener.terminate()
        assert listener.wait() == 0
        acquire(rest, missed)
        wait_for(forwarding_has_ended)

        site.config.write_text(f"{site.config.read_text()}catch_up_every_minutes = 0.05\n")
        site.start("serve")
        site.settled(4)
        acquire(unforwarded, calling="WETREAD")  # The script does not forward it, so only a later search finds it.
        jobs = site.settled(5)
        studies = [one.StudyInstanceUID for one in (before, partly, missed, unforwarded)]
        assert {job["study_uid"] for job in jobs if job["status"] == "done"} == set(studies)
        assert all(orthanc.reports(study) for study in studies)
        records = json_lines(site.run("audit", "show", "--since", date.today(), "--json"))
        arrivals = Counter(record["sop_instance_uid"] for record in records if record["kind"] == "received")
        assert arrivals == {one.SOPInstanceUID: 1 for one in (before, partly, rest, missed, unforwarded)}
        assert {record["study_uid"] for record in records if record["kind"] == "caught_up"} == set(studies[1:])
