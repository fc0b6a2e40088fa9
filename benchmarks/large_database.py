"""Claiming a job, showing a study and verifying the chain, in a database and in one of ten times its size.

python -m benchmarks.large_database [sqlite|postgresql] [STUDIES]

Each study has a job and ten records. All name one small file, so this measures the database and not the disk.
"""

import hashlib
import random
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

from sqlalchemy import insert

from benchmarks.peak_memory import run_measured
from models.bundle.folders import find_bundle
from tests.support.servers import Postgres
from worker.admin.audit_log import AuditService
from worker.audit import chain, events, hashing
from worker.cli.common import print_table
from worker.db.job_filter import JobFilter
from worker.db.tables import AuditRecord, Job, Result, Study, now
from worker.jobs.queue import leases
from worker.settings.loading import load_settings
from worker.storage import atomic
from worker.storage.local import DataFolder
from worker.storage.opening import prepare_database

CONTENT, BUNDLE = b"an input, and a result", find_bundle("chest")
FILE = hashlib.sha256(CONTENT).hexdigest()
DOCUMENTS = [{"sha256": FILE}] * 2
TRIALS = 300


def story(number):
    """The kinds and bodies of one study's records."""
    words = dict.fromkeys(("association", "address", "calling_ae", "called_ae", "sop_instance_uid"), "x")
    received = events.Received(sha256=FILE, size=1, duplicate=False, routes={}, reason=None, **words)
    result = events.ResultCommitted(
        **dict.fromkeys(("status", "model", "route", "settings_sha256", "fingerprint"), "x"),
        **dict.fromkeys(("worker", "device", "precision"), "x"),
        preprocessing={},
        thresholds={},
        software={},
        job=number,
        result=number,
        replaces=None,
        reason=None,
        attempt=1,
        images=[],
        findings_sha256=hashing.digest([]),
        documents=DOCUMENTS,
        bundle={"name": "chest", "sha256": BUNDLE.digest},
        backbone=BUNDLE.manifest.backbone.model_dump(),
    )
    told = [*[("received", received.body())] * 4, ("queued", {"inputs": [FILE] * 4}), ("result", result.body())]
    return [*told, *[("delivered", {"sha256": FILE})] * 4]


def fill(database, studies):
    """The last hundredth of the jobs is still queued."""
    last = SimpleNamespace(id=0, hash=chain.GENESIS)
    for start in range(1, studies + 1, 1000):
        rows = {Study: [], Job: [], Result: [], AuditRecord: []}
        for n in range(start, min(start + 1000, studies + 1)):
            patient = dict.fromkeys(("patient_key", "patient_id", "issuer", "accession"), str(n))
            rows[Study].append({"id": n, "study_uid": f"1.2.{n}", "revision": 1, **patient})
            state = {"status": "queued" if n > 0.99 * studies else "done", "due_at": now(), "settings_sha256": FILE}
            rows[Job].append({"id": n, "study_id": n, "revision": 1, "model": "chest", **state})
            rows[Result].append({"id": n, "job_id": n, "fingerprint": FILE, "findings": [], "objects": DOCUMENTS})
            for kind, body in story(n):
                told = {"at": now().isoformat(), "kind": kind, "study_id": n, "body": hashing.canonical(body)}
                last = SimpleNamespace(id=last.id + 1, previous=last.hash, **told)
                last.hash = chain.hash_of(last)
                rows[AuditRecord].append(vars(last))
        with database.write() as session:
            for table, values in rows.items():
                session.execute(insert(table), values)


def claim(database, _):
    with database.write() as session:
        (job,) = leases.claim(session, Job, "chest", 1, 30)
    with database.write() as session:
        session.get_one(Job, job.id).move("queued", None, now())


def show(database, studies):
    page = AuditService(None, database, None).histories(JobFilter(), f"1.2.{random.randint(1, studies)}")
    assert len(list(map(chain.as_json, page.items[0].records))) == 10


def build(folder, url, studies):
    (config := folder / "wetread.toml").write_text(f'database_url = "{url}"' if url else "")
    settings = load_settings(config)
    (data := DataFolder(settings.data_dir)).create()
    database = prepare_database(settings)
    data.keep_bundle(BUNDLE)
    data.keep_backbone(BUNDLE.manifest.backbone)
    for path in (data.instance(FILE), data.report(FILE)):
        atomic.write(path, CONTENT)
    fill(database, studies)
    return SimpleNamespace(config=config, database=database, studies=studies, times={claim: [], show: []})


def main(database="sqlite", studies=100_000):
    with ExitStack() as stack:
        server = stack.enter_context(Postgres()) if database == "postgresql" else None
        sites = [
            build(Path(stack.enter_context(tempfile.TemporaryDirectory())), server and server.new_database(), count)
            for count in (int(studies) // 10, int(studies))
        ]
        for site in sites * TRIALS:
            for step, times in site.times.items():
                start = time.perf_counter()
                step(site.database, site.studies)
                times.append(1000 * (time.perf_counter() - start))
        rows = []
        for site in sites:
            verified = run_measured("audit", "verify", "--config", site.config)
            assert verified.lines[0]["records"] == 10 * site.studies
            medians = (f"{statistics.median(times):.2f}" for times in site.times.values())
            rows.append((site.studies, *medians, f"{verified.seconds:.0f}", verified.megabytes))
    print_table(("studies", "claim and release, ms", "show, ms", "verify, s", "its peak, MB"), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
