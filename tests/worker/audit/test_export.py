"""The signed export of a period, its check, and signed checkpoints."""

import csv
import hashlib
import io
import json
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from zipfile import ZipFile

import pytest
from sqlalchemy import update
from typer.testing import CliRunner

from tests.support.films import BIRTH_DATE, NAME, PATIENT_ID, beside, chest, corrupt, film, rejection_note
from tests.support.needs import program
from worker.audit import signing
from worker.audit.proof.check import ExportCheck
from worker.cli import app
from worker.db.tables import Job, now
from worker.errors import ChangedRecordError, InvalidRequestError, SettingsError
from worker.settings import Settings


def export(site, out, *options):
    status, said = site.command("audit", "export", "--since", date.today(), "--out", out, "--json", *options)
    assert status == 0
    return json.loads(said)


def files_of(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(files, path):
    with ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def problems(path, **options):
    return list(ExportCheck(path, **options).problems())


def elsewhere(*arguments):
    """With no settings, and so no database."""
    run = CliRunner().invoke(app, ["audit", "verify", *map(str, arguments)], catch_exceptions=False)
    return run.exit_code, run.stdout


def signed_again(files, settings):
    manifest = json.loads(files["manifest.json"])
    manifest["files"] = {name: hashlib.sha256(files[name]).hexdigest() for name in manifest["files"]}
    signed = json.dumps(manifest).encode()
    return files | {"manifest.json": signed, "manifest.sig": str(signing.sign(settings, signed))}


@pytest.fixture
def exported(make_site, tmp_path):
    site = make_site()
    site.process(film(AccessionNumber="A1"), corrupt())
    export(site, tmp_path / "export.zip")
    return site, files_of(tmp_path / "export.zip")


def test_an_export_says_what_was_said_and_what_became_of_it(site, tmp_path, monkeypatch):
    site.process(film(AccessionNumber="EARLIER"))
    site.process(first := film(AccessionNumber="=1+<b>x</b>"), wrong := film(AccessionNumber="A3"), corrupt())
    site.process(film(Modality="CT"))
    site.process(beside(first, chest(1.1), AccessionNumber=first.AccessionNumber), rejection_note(wrong))
    with site.database.write() as session:
        session.execute(update(Job).where(Job.id == 1).values(created_at=now() - timedelta(days=2)))
        session.execute(update(Job).where(Job.id > 4).values(created_at=now() + timedelta(days=2)))
    said = export(site, out := tmp_path / "export.zip")

    files = files_of(out)
    rows = list(csv.DictReader(io.StringIO(files["results.csv"].decode("utf-8-sig"))))
    assert [(row["job"], row["status"], row["state"][:15]) for row in rows] == [
        ("2", "done", "replaced by job"),
        ("3", "done", "withdrawn: a re"),
        ("4", "failed", "current"),
    ]
    flagged = [one["label"] for one in site.jobs()[1]["findings"] if one["flagged"]]
    assert flagged
    assert (rows[0]["accession"], rows[0]["flagged"].split("; ")) == ("'=1+<b>x</b>", flagged)
    assert rows[0]["delivered"].startswith("folder at ")
    page = files["results.html"].decode()
    assert all(
        text in page for text in ("=1+&lt;b&gt;", f"Flagged: {flagged[0]}", "Later withdrawn", "Not read (failed)")
    )
    for secret in (NAME.partition("^")[0], PATIENT_ID, BIRTH_DATE, "EARLIER"):
        assert not any(secret.encode() in content for content in files.values())
    assert out.stat().st_mode & 0o077 == 0
    assert (site.events()[-1]["kind"], site.events()[-1]["results"], site.problems()) == ("exported", 3, [])

    monkeypatch.chdir(tmp_path)
    status, checked = elsewhere("--export", out)
    assert status == 0
    assert "Verified 3 results" in checked
    assert f"Key fingerprint: {said['fingerprint']}" in checked
    assert elsewhere("--export", out, "--fingerprint", said["fingerprint"].upper())[0] == 0


def without_line(content, number):
    lines = content.splitlines(keepends=True)
    return b"".join(lines[:number] + lines[number + 1 :])


def test_the_check_names_what_was_changed(exported, tmp_path):
    site, files = exported
    table, records = files["results.csv"], files["records.jsonl"]
    results = [json.loads(line)["id"] for line in records.splitlines() if b'"kind": "result"' in line]
    for name, content, problem in [
        ("results.csv", table.replace(b",failed,", b",done,"), "status of job 2 is 'done', and should be 'failed'"),
        ("results.csv", table.replace(b",A1,", b",A2,"), "accession of job 1 is 'A2', and should be 'A1'"),
        ("results.csv", without_line(table, 1), "results.csv lacks job 1"),
        ("results.csv", table + b"9,A9\r\n", "line 4 of results.csv is not a result"),
        ("results.csv", table.replace(b",", b";"), "the columns of results.csv have been changed"),
        ("results.html", b"<p>All is well", "results.html has been changed"),
        ("records.jsonl", records.replace(b"PACS", b"OTHER", 1), "record 1 has been changed"),
        ("records.jsonl", without_line(records, results[1] - 1), f"record {results[1]} is missing"),
        ("records.jsonl", records + b"[]\n", "is not a record"),
        ("findings.jsonl", files["findings.jsonl"].replace(b"true", b"false"), "the findings of job 1 are not those"),
        (
            "manifest.json",
            files["manifest.json"].replace(b'"results": 2', b'"results": 1'),
            "does not fit the signature",
        ),
        ("manifest.sig", b"", "does not fit the signature"),
        ("more.csv", b"", "'more.csv' has been added"),
    ]:
        assert problem in "\n".join(problems(zipped(files | {name: content}, tmp_path / "changed.zip"))), problem
    for name in files:
        left = {other: content for other, content in files.items() if other != name}
        assert problems(zipped(left, tmp_path / "changed.zip"))[0].startswith(f"{name} is missing")
    with (
        ZipFile(twice := zipped(files, tmp_path / "twice.zip"), "a") as archive,
        pytest.warns(UserWarning, match="Dup"),
    ):
        archive.writestr("results.csv", table)
    assert problems(twice) == ["'results.csv' is there 2 times"]

    # Not even the site's key can make a table pass that its records do not give.
    forged = signed_again(files | {"results.csv": table.replace(b",failed,", b",done,")}, site.settings)
    assert len(problems(zipped(forged, tmp_path / "forged.zip"))) == 1


def test_no_changed_byte_of_any_file_passes(exported, tmp_path):
    files, chance = exported[1], random.Random(0)
    for _ in range(200):
        name = chance.choice(sorted(files))
        content = bytearray(files[name])
        content[chance.randrange(len(content.rstrip()))] ^= chance.choice([1, 2, 4, 8, 16, 64, 128])
        assert problems(zipped(files | {name: bytes(content)}, tmp_path / "changed.zip"))


def test_a_damaged_zip_file_is_named_as_that(exported, tmp_path):
    whole = (path := tmp_path / "export.zip").read_bytes()
    path.write_bytes(whole[:100] + bytes(50) + whole[150:])
    assert problems(path)[0].startswith("the zip file is damaged")
    path.write_bytes(whole[:-100])
    with pytest.raises(InvalidRequestError, match="cut short"):
        problems(path)


def test_a_pinned_fingerprint_shows_an_export_that_another_key_signed(exported, tmp_path):
    site, files = exported
    ours = json.loads(site.command("audit", "head", "--json")[1])["fingerprint"]
    forged = signed_again(files | {"results.html": b"All is well"}, Settings(signing_key_file=tmp_path / "other.pem"))
    status, said = elsewhere("--export", path := zipped(forged, tmp_path / "forged.zip"), "--fingerprint", ours)
    assert (status, said[:36]) == (1, "the export is signed by another key,")
    assert ours not in elsewhere("--export", path)[1]


def test_a_kept_checkpoint_shows_an_export_of_a_rewritten_chain(exported, tmp_path):
    last = exported[0].events()[-2]
    assert (
        "1 of the 1 checkpoint"
        in elsewhere("--export", tmp_path / "export.zip", "--checkpoint", f"{last['record']}:{last['hash']}")[1]
    )
    status, said = elsewhere("--export", tmp_path / "export.zip", "--checkpoint", f"2:{last['hash']}")
    assert (status, said.splitlines()[0]) == (1, "record 2 is not the one that the checkpoint names")


@pytest.mark.parametrize(
    ("statement", "problem"),
    [
        ("UPDATE results SET findings = '[]' WHERE id = 1", "the findings of job 1"),
        ("UPDATE audit_events SET body = '?' WHERE kind = 'result'", "has been changed"),
        ("DELETE FROM audit_events WHERE kind = 'result'", "no record holds the result of job 1"),
    ],
)
def test_what_does_not_fit_the_chain_is_never_signed(exported, tmp_path, statement, problem):
    exported[0].tamper(statement)
    (folder := tmp_path / "out").mkdir()
    with pytest.raises(ChangedRecordError, match=problem):
        export(exported[0], folder / "export.zip")
    assert list(folder.iterdir()) == []


def test_a_period_with_no_result_is_exported_as_that(exported, tmp_path):
    out = tmp_path / "empty.zip"
    said = exported[0].command("audit", "export", "--since=2020-03-01", "--until=2020-03-31", "--out", out)[1]
    assert (said[:16], problems(out), len(files_of(out)["results.csv"].splitlines())) == ("Wrote 0 results ", [], 1)


def test_a_checkpoint_is_signed_and_the_signature_is_checked(make_site, tmp_path):
    site = make_site()
    site.receive(film())
    line, about = site.command("audit", "head", "--signed")[1], json.loads(site.command("audit", "head", "--json")[1])
    assert line.split() == [site.command("audit", "head")[1].strip(), about["signature"]]
    (kept := tmp_path / "kept.txt").write_text(f"Jan 02 pacs wetread[7]: {line}", "utf-8-sig", newline="\r\n")
    for given in (line, kept):
        status, said = site.command("audit", "verify", "--checkpoint", given, "--fingerprint", about["fingerprint"])
        assert (status, said.splitlines()[-1]) == (0, f"Key fingerprint: {about['fingerprint']}")
    site.receive(film())
    later = site.command("audit", "head")[1].strip()
    for given, pinned, problem in [
        (f"{later} {about['signature']}", about["fingerprint"], "does not fit its signature"),
        (later, about["fingerprint"], "is not signed"),
        (line, "0" * 64, "is signed by another key"),
    ]:
        status, said = site.command("audit", "verify", "--checkpoint", given, "--fingerprint", pinned)
        assert (status, problem in said) == (1, True)
    with pytest.raises(InvalidRequestError, match="neither a checkpoint"):
        site.command("audit", "verify", "--checkpoint", line[:-9])


def test_the_key_is_made_once_and_kept_private_and_openssl_agrees_with_its_signatures(tmp_path):
    settings = Settings(data_dir=tmp_path / "none", signing_key_file=tmp_path / "key.pem")
    with ThreadPoolExecutor(8) as pool:
        (signature,) = set(pool.map(lambda _: signing.sign(settings, b"message"), range(8)))
    assert [(path.name, path.stat().st_mode & 0o077) for path in tmp_path.iterdir()] == [("key.pem", 0)]
    (tmp_path / "message").write_bytes(b"message")
    command = [program("openssl", "openssl"), "pkeyutl", "-sign", "-rawin", "-inkey", "key.pem", "-in", "message"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout == signature.value
    settings.signing_key_file.write_text("no key")
    with pytest.raises(SettingsError, match="must be an Ed25519 private key"):
        signing.sign(settings, b"message")
