"""`prune` and `erase`."""

import json
import subprocess
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import select, text, update

from tests.support.films import NAME, PATIENT_ID, again, beside, chest, film
from tests.support.reports import text_of
from worker.audit import hashing
from worker.db.tables import Base, Instance, Study, now
from worker.errors import InvalidRequestError, NoMatchError, UnavailableError
from worker.storage import scrubbing
from worker.storage.journal import Journal


def spooled(site):
    return len(list(site.folder.root.glob("spool/*/*")))


def age(site):
    with site.database.write() as session:
        session.execute(update(Instance).values(received_at=now() - timedelta(days=400)))


def test_prune_shows_first_and_takes_only_studies_that_are_old_and_finished(site):
    site.process(film(), added_to := film())
    site.receive(film())
    site.scheduler.tick()
    age(site)
    site.receive(beside(added_to, Modality="CT"))
    before = site.events()
    assert "would remove 1 input(s) of 1 study" in site.command("prune", "--older-than", 365)[1]
    assert (spooled(site), site.events()) == (4, before)
    site.command("prune", "--older-than", 365, "--yes")
    (pruned,) = site.events("pruned")
    assert (pruned["inputs"], spooled(site), site.problems()) == ([before[0]["sha256"]], 3, [])
    assert "@" in pruned["operator"]


def test_a_pruned_study_that_is_sent_again_can_be_replayed_and_is_watched_again(site):
    site.process(first := film())
    site.command("prune", "--older-than", 0, "--yes")
    site.process(first)
    assert (site.statuses(), site.replay()[0]["verdict"]) == (["done", "unchanged"], "identical")
    next(site.folder.root.glob("spool/*/*")).unlink()
    assert "is missing" in site.problems()[0]


def test_after_pruning_a_late_image_gives_a_partial_result_and_a_correction_still_withdraws(make_site):
    site = make_site()
    site.process(first := film())
    site.command("prune", "--older-than", 0, "--yes")
    site.process(beside(first, chest(1.1)))
    assert site.delivered()[2].CompletionFlag == "PARTIAL"
    assert "NOT READ, as no longer stored: 1 earlier image." in text_of(site.delivered()[2])
    site.process(again(first, PatientID="RIGHT"))
    assert site.jobs()[0]["withdrawn"]


def test_erase_leaves_no_trace_of_the_patient_and_a_chain_that_verifies(site):
    other = film(PatientID="OTHER", PatientName="Other^Person", AccessionNumber="B2")
    site.process(film(AccessionNumber="ACC-SECRET"), other, film(Modality="CT"))
    site.receive(film())
    site.work()
    site.receive(film())
    site.scheduler.tick()
    before = site.events()
    assert "would erase 4 input(s), 4 result object(s)" in site.command("erase", "--patient-id", PATIENT_ID)[1]
    assert (spooled(site), site.events()) == (5, before)
    assert site.command("erase", "--patient-id", PATIENT_ID, "--yes")[0] == 0
    site.process()
    with site.database.read() as session:
        rows = str([session.execute(select(table)).all() for table in Base.metadata.tables.values()])
    files = [path for path in site.folder.root.rglob("*") if path.is_file() and not path.is_symlink()]
    kept = b"".join(path.read_bytes() for path in files) + rows.encode()
    for secret in (PATIENT_ID, NAME, "ACC-SECRET", hashing.digest([PATIENT_ID, "", ""])):
        assert secret.encode() not in kept
    assert (spooled(site), len(list(site.folder.results.iterdir())), site.problems()) == (1, 2, [])
    assert [job["undelivered"] for job in site.jobs()] == [0] * 5
    assert site.replay(study_uid=other.StudyInstanceUID)[0]["verdict"] == "identical"
    assert "erased" in site.command("audit", "show", before[0]["study_uid"])[1]
    assert PATIENT_ID not in json.dumps(site.events())


def test_erase_never_guesses_which_patient_is_meant(make_site):
    site, nameless = make_site(), [film(PatientID="", PatientName="", PatientBirthDate="") for _ in range(2)]
    for item in (first := film(), beside(first, IssuerOfPatientID="SOUTH"), *nameless):
        site.receive(item)
    for arguments in (["--patient-id", PATIENT_ID], ["--study", first.StudyInstanceUID]):
        with pytest.raises(InvalidRequestError, match="several"):
            site.command("erase", *arguments, "--yes")
    with pytest.raises(NoMatchError, match="no such patient"):
        site.command("erase", "--patient-id", "", "--yes")
    site.command("erase", "--patient-id", PATIENT_ID, "--issuer", "SOUTH", "--yes")
    site.command("erase", "--study", nameless[0].StudyInstanceUID, "--yes")
    site.process()
    assert (spooled(site), [job["study_uid"] for job in site.jobs()]) == (
        2,
        [first.StudyInstanceUID, nameless[1].StudyInstanceUID],
    )


def test_an_erasure_that_was_killed_after_its_commit_is_finished_by_the_daemon(site, monkeypatch):
    site.process(film())
    with monkeypatch.context() as patched:
        patched.setattr(Journal, "sweep", lambda _: None)
        site.command("erase", "--patient-id", PATIENT_ID, "--yes")
    assert spooled(site) == 1
    site.journal.sweep()
    assert list(site.folder.root.rglob("*.dcm")) == []


def database_bytes(site):
    """What the database's files hold, less PostgreSQL's write-ahead log."""
    if (
        site.database.engine.dialect.name == "sqlite"
    ):  # By another process: closing the file would drop our locks on it.
        return subprocess.run(["cat", *site.folder.root.glob("ledger.sqlite*")], capture_output=True, check=True).stdout
    where = "SELECT current_setting('data_directory'), oid FROM pg_database WHERE datname = current_database()"
    # Not through the database: on a busy disk, a checkpoint of the whole server outlasts its deadline.
    with psycopg.connect(site.database.engine.url.set(drivername="postgresql").render_as_string(False)) as connection:
        connection.execute("CHECKPOINT")
        root, number = connection.execute(where).fetchone()
    return b"".join(path.read_bytes() for path in Path(root, "base", str(number)).iterdir())


def test_beside_a_long_reader_intake_goes_on_and_a_second_erase_removes_the_bytes(site, monkeypatch):
    site.receive(first := film(AccessionNumber="ACC-FORMER"))
    site.receive(again(first, AccessionNumber="ACC-SECRET"))
    site.receive(film(PatientID="OTHER"))
    with site.database.write() as session:
        session.execute(text("ANALYZE"))
    secrets, erase = (PATIENT_ID, "ACC-FORMER", "ACC-SECRET"), ("erase", "--patient-id", PATIENT_ID, "--yes")
    with site.database.read() as reader, monkeypatch.context() as patched:
        reader.execute(
            text("BEGIN" if not site.settings.database_url else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        )
        reader.execute(select(Instance.id)).all()
        patched.setattr(scrubbing, "PATIENCE_SECONDS", 0)
        with pytest.raises(UnavailableError, match="repeat this command"):
            site.command(*erase)
        site.receive(film(PatientID="LATER"))
    assert all(secret.encode() in database_bytes(site) for secret in secrets)
    assert "still hold an erased patient" in site.command("status")[1]
    assert site.command(*erase)[0] == 0
    assert [secret for secret in secrets if secret.encode() in database_bytes(site)] == []
    assert "erased patient" not in site.command("status")[1]


def test_a_study_whose_objects_have_all_expired_names_no_patient(site):
    site.process(
        read := film(PatientID="READ"), beside(read, Modality="CT"), scan := film(Modality="CT", AccessionNumber="A9")
    )
    replace(site.scheduler, unrouted_life=timedelta(0)).expire()
    with site.database.read() as session:
        kept = session.execute(select(Study.patient_id, Study.accession, Study.patient_key).order_by(Study.id)).all()
    assert (kept[0].patient_id, kept[1].patient_id, kept[1].accession) == ("READ", "", "")
    assert kept[1].patient_key != hashing.digest([PATIENT_ID, "", ""])
    site.process(again(scan, Modality="CR"))
    assert (site.statuses()[-1], site.problems()) == ("done", [])


def test_the_words_of_a_decoder_stay_out_of_the_chain(make_site):
    site = make_site()
    site.process(film(PixelRepresentation=31337))
    (result,) = site.events("result")
    assert result["status"] == "failed"
    assert "31337" not in result["reason"]
