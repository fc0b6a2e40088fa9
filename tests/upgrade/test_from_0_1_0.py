"""What release 0.1.0 stored must open, verify and replay. That release is taken from git, and writes it afresh."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from pydicom import dcmread, uid
from sqlalchemy import select

from tests.support.data import examples, fields, pixels
from tests.support.films import again, beside, chest, film, saved
from tests.support.recordings import frames, recording
from tests.support.release import unpacked_release
from tests.support.reports import named_by, predecessors
from tests.support.slides import level
from worker.audit import chain
from worker.db.tables import Base, Instance, Study
from worker.errors import ConflictError
from worker.routing.defaults import DEFAULT_ROUTES


def other_models_inputs():
    lesion = pixels(examples("skin", "isic2016.zip", "train")[0])
    yield film(lesion, 8, "RGB", SOPClassUID=uid.DermoscopicPhotographyImageStorage, Modality="DMS")
    yield recording(frames("bleeding")[:3])
    yield from level(np.hstack(fields("adenocarcinoma")[:2]), 1.2, sparse=True, parts=2)


@pytest.fixture
def upgraded(make_site, database_url, tmp_path):
    """Today's code, with today's bundles in its routes, on what the release left."""
    old = unpacked_release(tmp_path / "release")
    settings = {"data_dir": str(tmp_path / "data0"), "database_url": database_url}
    given = {"settings": settings, "others": [str(saved(one, tmp_path)) for one in other_models_inputs()]}
    command = [sys.executable, "-P", Path(__file__).with_name("write_with_0_1_0.py"), json.dumps(given)]
    subprocess.run(command, cwd=old, env=os.environ | {"PYTHONPATH": str(old)}, check=True)
    return make_site(database_url=database_url, routes=DEFAULT_ROUTES, worker={})


def first_film(site, accession):
    query = select(Instance.sha256).join(Study).where(Study.accession == accession).order_by(Instance.id)
    with site.database.read() as session:
        return site.folder.instance(session.scalars(query).first())


def jobs_of(site, accession):
    study_uid = dcmread(first_film(site, accession)).StudyInstanceUID
    return [job for job in site.jobs() if job["study_uid"] == study_uid]


def sent_since(site, count):
    paths = (site.folder.results / f"{one['sop_instance_uid']}.dcm" for one in site.events("delivered")[count:])
    return [dcmread(path) for path in paths if path.exists()]  # The erased patient's are gone.


def test_its_data_migrates_verifies_replays_and_carries_on(upgraded):
    """One test, since the old release takes a while to write its data."""
    with upgraded.database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
    assert upgraded.command("audit", "verify")[0] == 0
    check_that_it_replays(upgraded)
    check_that_waiting_work_ends_and_trials_stay_silent(upgraded)
    check_that_old_results_stand_until_their_study_changes(upgraded)
    assert upgraded.problems() == []


def check_that_it_replays(site):
    with site.database.read() as session:
        assert all(chain.event_of(record).kind == record.kind for record in chain.records(session))
    rows = site.replay()
    lost = Counter(row["reason"] for row in rows if row["verdict"] == "not_replayable")
    assert lost == {"its inputs were pruned": 2, "its patient was erased": 2}
    replayed = [row for row in rows if row["verdict"] != "not_replayable"]
    for row in replayed:  # The release ran its networks in torch, so the last digits may differ, and nothing else.
        assert row["verdict"] == "identical" or "runtime was torch and is openvino" in row["causes"]
        assert (row["verdict"] in ("identical", "within_tolerance"), row["flips"], row["differences"]) == (True, [], [])
    read = {row["model"] for row in replayed if row["status"] == "done"}
    assert read == {"chest", "chest-report", "colon", "capsule", "skin"}


def check_that_waiting_work_ends_and_trials_stay_silent(site):
    count = len(site.events("delivered"))
    site.process()
    reports = Counter(one.AccessionNumber for one in sent_since(site, count) if one.Modality == "SR")
    assert reports == {"UNSENT": 3, "QUEUED": 3, "OPEN": 3}
    tried = jobs_of(site, "TRIED")[0]
    with pytest.raises(ConflictError, match="nothing of a trial leaves"):
        site.command("resend", tried["job"], "--destination", "folder")
    count = len(site.events("delivered"))
    site.process(first_film(site, "TRIED").read_bytes())
    reports = [one for one in sent_since(site, count) if one.Modality == "SR"]
    assert [tried["bundle"] in report.to_json() for report in reports] == [False] * 3


def check_that_old_results_stand_until_their_study_changes(site):
    count, plain = len(site.events("delivered")), dcmread(first_film(site, "PLAIN"))
    old = [one for one in sent_since(site, 0) if one.StudyInstanceUID == plain.StudyInstanceUID]
    site.process(*(first_film(site, name).read_bytes() for name in ("PLAIN", "ISSUED", "REPLACED", "MOVED")))
    assert sent_since(site, count) == []

    site.process(beside(plain, chest(1.1), AccessionNumber="PLAIN"))
    new = sent_since(site, count)
    retired = {instance for one in new for instance in predecessors(one)}
    retired |= {instance for one in new if one.Modality == "KO" for _, instance in named_by(one)}
    assert retired == {one.SOPInstanceUID for one in old}

    issued = dcmread(first_film(site, "ISSUED"))
    issued.IssuerOfPatientIDQualifiersSequence[0].UniversalEntityID = "4.5.6"
    site.process(issued, again(plain, PatientID="RIGHT"))
    assert [jobs_of(site, name)[0]["withdrawn"] for name in ("ISSUED", "PLAIN")] == [True, True]
