"""The chain: what it records, what it refuses, and what `verify` finds."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from sqlalchemy import select, text
from sqlalchemy.exc import DBAPIError

from models.nn.precision import granted
from tests.support.films import BIRTH_DATE, NAME, PATIENT_ID, again, beside, chest, film
from worker.admin.review.verdicts import Feedback, VerdictService
from worker.audit import chain, events
from worker.db.database import Database
from worker.db.tables import AuditRecord
from worker.errors import ChangedRecordError, InvalidRequestError, NoMatchError


def test_a_result_is_linked_to_all_that_it_rests_on_and_to_no_patient(site, reader):
    site.process(first := film())
    site.process(again(first, PatientID="OTHER-ID"))
    received, queued, result, *delivered = site.events()[:5]
    assert [received["sha256"]] == queued["inputs"] == [image["sha256"] for image in result["images"]]
    assert result["bundle"]["sha256"] == queued["bundle"] == reader.bundle.digest
    assert result["images"][0]["scores"] == {item["label"]: item["score"] for item in site.jobs()[0]["findings"]}
    assert [item["sha256"] for item in result["documents"]] == [event["sha256"] for event in delivered]
    precision = granted(torch.device("cpu"), "auto")
    assert (result["route"], result["precision"], result["images"][0]["window"]) == ("chest", precision, "full range")
    assert site.problems() == []
    for secret in (NAME.partition("^")[0], PATIENT_ID, "OTHER-ID", BIRTH_DATE):
        assert secret not in json.dumps(site.events())


def test_writers_that_race_do_not_fork_the_chain(site):
    def append(_):
        database = Database(site.settings)
        for _ in range(10):
            with database.write() as session:
                chain.append(session, None, events.DestinationsDropped(destinations=["test"], operator="tester"))
        database.engine.dispose()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(append, range(6)))
    assert (len(site.events()), site.problems()) == (60, [])


@pytest.mark.parametrize("statement", ["UPDATE audit_events SET kind = 'x'", "DELETE FROM audit_events", "other"])
def test_the_database_refuses_to_change_the_chain(site, statement):
    site.receive(film())
    if statement == "other":
        sqlite = site.database.engine.dialect.name == "sqlite"
        statement = "REPLACE INTO audit_events SELECT * FROM audit_events" if sqlite else "TRUNCATE audit_events"
    with pytest.raises(DBAPIError, match="append-only"), site.database.write() as session:
        session.execute(text(statement))


def rehash(session, last=2):
    """Record 2 is made to name another sender, and the hashes up to `last` are made to fit."""
    previous = session.get(AuditRecord, 1).hash
    second = session.get(AuditRecord, 2)
    second.body = second.body.replace("PACS", "OTHER")
    for event in session.scalars(select(AuditRecord).where(AuditRecord.id.between(2, last)).order_by(AuditRecord.id)):
        event.previous = previous
        event.hash = previous = chain.hash_of(event)


SWAP = [f"UPDATE audit_events SET id = {new} WHERE id = {old}" for old, new in ((2, 9), (3, 2), (9, 3))]


@pytest.mark.parametrize(
    ("statements", "problems"),
    [
        (["UPDATE audit_events SET body = '{}' WHERE id = 2"], ["record 2 has been changed"]),
        (["UPDATE audit_events SET at = '1999' WHERE id = 1"], ["record 1 has been changed"]),
        (["DELETE FROM audit_events WHERE id = 2"], ["record 2 is missing: the next is 3"]),
        (["DELETE FROM audit_events WHERE id = 1"], ["record 1 is missing: the next is 2"]),
        ([rehash], ["record 3 does not follow from the one before"]),
        (SWAP, [f"record {number} is out of order, or its link has been changed" for number in (2, 3)]),
    ],
)
def test_verify_names_an_edited_removed_or_reordered_record(site, statements, problems):
    for _ in range(3):
        site.receive(film())
    site.tamper(*statements)
    assert site.problems() == problems


@pytest.mark.parametrize(
    ("statement", "problem"),
    [
        ("DELETE FROM audit_events WHERE id = 3", "the chain has been cut: it lacks record 3"),
        ("DELETE FROM audit_events", "the chain has been cut: it lacks record 3"),
        (lambda session: rehash(session, 3), "the chain has been rewritten: record 3"),
    ],
)
def test_only_a_checkpoint_shows_a_cut_or_rewritten_chain(site, tmp_path, statement, problem):
    for _ in range(3):
        site.receive(film())
    checkpoint = site.command("audit", "head")[1]
    (kept := tmp_path / "kept.txt").write_text(f"2027-01-01 {checkpoint.upper()}\n", "utf-8-sig", newline="\r\n")
    assert site.command("audit", "verify", "--checkpoint", kept)[0] == 0
    site.tamper(statement)
    assert site.command("audit", "verify")[0] == 0
    for given in (checkpoint, kept):
        status, said = site.command("audit", "verify", "--checkpoint", given)
        assert (status, said[: len(problem)]) == (1, problem)
    kept.write_text(checkpoint + checkpoint[:40])
    with pytest.raises(InvalidRequestError, match="neither a checkpoint"):
        site.command("audit", "verify", "--checkpoint", kept)


def test_verify_names_a_changed_or_missing_file_or_result(make_site):
    site = make_site(routes=[{"name": "one bundle", "model": "chest", "tags": {"Modality": "CR"}}])
    site.process(film(), film(Modality="CT"))
    patterns = ["spool/*/*", "reports/*/*", "bundles/*/*"]
    paths = [path for pattern in patterns for path in site.folder.root.glob(pattern)]
    assert len(paths) == 6
    for path in paths:
        content = path.read_bytes()
        path.write_bytes(content + b" ")
        (changed,) = site.problems()
        path.unlink()
        (missing,) = site.problems()
        assert str(path) in changed
        assert str(path) in missing
        path.write_bytes(content)
    site.tamper("UPDATE results SET findings = '[]'")
    assert site.problems() == ["record 5: the stored result of job 1 has been changed"]


def test_verify_names_a_record_that_fits_its_hash_but_holds_no_event(make_site):
    def empty(session):
        record = session.get(AuditRecord, 1)
        record.body = "{}"
        record.hash = chain.hash_of(record)

    site = make_site()
    site.receive(film())
    site.tamper(empty)
    assert site.problems() == ["record 1: no type of event fits this record of the kind 'received'"]


def test_show_tells_the_story_by_uid_or_accession_and_keeps_patients_apart(site):
    site.process(first := film(AccessionNumber="A7"), film())
    site.process(beside(first, chest(1.1), PatientID="OTHER", AccessionNumber="A7"))
    status, story = site.command("audit", "show", first.StudyInstanceUID)
    assert (status, story) == site.command("audit", "show", "A7")
    kinds = [line.split()[3] for line in story.splitlines() if line[:6].strip().isdecimal()]
    assert kinds == ["received", "queued", "result", "delivered", "delivered"] * 2
    for phrase in ("from PACS at 127.0.0.1", "done, by chest.nih", "flagged ", "to folder", "2 of 2"):
        assert phrase in story
    site.tamper("UPDATE audit_events SET at = '1999' WHERE id = 1")
    with pytest.raises(ChangedRecordError, match="record 1 has been changed"):
        site.command("audit", "show", "A7")


def test_show_chooses_studies_by_filters_and_gives_accessions_and_findings(site):
    site.process(film(AccessionNumber="A1", PatientID="P1"), film(AccessionNumber="A2", PatientID="P2", Modality="CT"))
    site.receive(film(AccessionNumber="A3", PatientID="P2"))
    findings = site.jobs()[0]["findings"]
    flagged = next(one["label"] for one in findings if one["flagged"])

    def shown(*options):
        lines = site.command("audit", "show", *options)[1].splitlines()
        return [line.rpartition(", accession ")[2] for line in lines if line.startswith("Study ")]

    assert shown("--patient-id", "P2") == ["A2", "A3"]
    assert shown("--since", "2020-01-01") == ["A1", "A2"]
    assert shown("--finding", flagged) == shown("--bundle", "chest.nih") == shown("--accession", "A1") == ["A1"]
    records = [json.loads(line) for line in site.command("audit", "show", "A1", "--json")[1].splitlines()]
    assert {record["accession"] for record in records} == {"A1"}
    assert [record["findings"] for record in records if record["kind"] == "result"] == [findings]
    with pytest.raises(NoMatchError):
        shown("A2", "--finding", flagged)
    with pytest.raises(InvalidRequestError, match="name a study"):
        shown()


def test_verify_names_a_changed_verdict_and_the_lost_settings_of_a_reload(make_site):
    site = make_site()
    site.process(film())
    site.service(VerdictService).give([Feedback(1, {"mass": True})])
    assert site.problems() == []
    site.tamper("DROP TRIGGER verdicts_no_update", """UPDATE verdicts SET present = '{"mass": false}'""")
    with site.database.write() as session:
        chain.append(session, None, events.Reloaded(settings_sha256="0" * 64, operator="tester"))
    changed, lost = site.problems()
    assert changed.endswith("the stored verdict on job 1 has been changed")
    assert lost.endswith(f"{'0' * 64}.json is missing")
