"""Choosing jobs by date, study, patient, finding and bundle."""

import json
from datetime import date, timedelta

import pytest
from sqlalchemy import update

from tests.support.films import chest, film
from worker.db.job_filter import JobFilter, start_of
from worker.db.tables import Job
from worker.errors import InvalidRequestError, NotFoundError


def listed(site, *options):
    return [json.loads(line)["accession"] for line in site.command("jobs", "--json", *options)[1].splitlines()]


def test_jobs_are_chosen_by_each_filter_and_by_several(site):
    site.process(film(AccessionNumber="A1", PatientID="P1"), film(AccessionNumber="A2", PatientID="P2", Modality="CT"))
    site.process(film(chest(1.1), AccessionNumber="A3", PatientID="P2"))
    march = start_of(date(2026, 3, 1))
    with site.database.write() as session:  # The clock was put back before the third.
        for job, seconds in ((1, 0), (2, 86400), (3, -1)):
            session.execute(update(Job).where(Job.id == job).values(created_at=march + timedelta(seconds=seconds)))
    first = site.jobs()[0]
    flagged = next(one["label"] for one in first["findings"] if one["flagged"])

    assert listed(site, "--since", "2026-03-01") == ["A1", "A2"]
    assert listed(site, "--until", "20260301") == ["A1", "A3"]
    assert listed(site, "--since", "2026-03-01", "--until", "2026-03-01") == ["A1"]
    assert listed(site, "--since", "2026-04-01") == []
    assert listed(site, "--accession", " A2 ") == ["A2"]
    assert listed(site, "--patient-id", "P2") == ["A2", "A3"]
    assert listed(site, "--patient-id", "P2", "--until", "2026-02-28") == ["A3"]
    assert listed(site, "--finding", flagged.upper(), "--since", "2026-03-01") == ["A1"]
    assert listed(site, "--finding", "melanoma") == []
    for name in ("chest.nih", first["bundle"][:12]):
        assert listed(site, "--bundle", name) == ["A1", "A3"]
    assert listed(site, "--bundle", "skin.isic") == []
    row = site.command("jobs", "--accession", "A1")[1].splitlines()[1]
    assert " A1 " in row
    assert flagged in row


@pytest.mark.parametrize("option", ["--finding", "--bundle"])
def test_a_misspelt_name_is_refused_and_never_gives_an_empty_list(make_site, option):
    with pytest.raises(NotFoundError, match=r"'pneumotorax'.*(pneumothorax|chest\.nih)"):
        make_site().command("jobs", option, "pneumotorax")


@pytest.mark.parametrize(
    "wrong",
    [
        {"accession": " "},
        {"patient_id": ""},
        {"until": date.max},
        {"since": date(2026, 2, 1), "until": date(2026, 1, 1)},
    ],
)
def test_a_filter_that_cannot_be_meant_is_refused(wrong):
    with pytest.raises(InvalidRequestError):
        JobFilter(**wrong)
