"""A year of studies by bulk inserts. Each is a copy of the rows of a study that the site has really read."""

import hashlib
import random
from collections import defaultdict
from datetime import timedelta
from types import SimpleNamespace

from sqlalchemy import func, select, text

from worker.audit import chain
from worker.db.tables import (
    Assessment,
    AuditRecord,
    Delivery,
    Flag,
    Instance,
    Job,
    ReaderVerdict,
    Result,
    ReviewDraw,
    Study,
    now,
)

TABLES = [
    one.__table__
    for one in (Study, Instance, Job, Result, Flag, Delivery, Assessment, ReviewDraw, ReaderVerdict, AuditRecord)
]
FLAGGED, RECENT_DAYS = 0.25, 31


class Crowd:
    """`originals` gives the share of each real study, by its number. Only recent copies have images and trials."""

    def __init__(self, site, originals, reviewed=0.05):
        self.site, self.shares, self.reviewed, self.random = site, originals, reviewed, random.Random(0)
        with site.database.read() as session:
            self.last = {table.name: session.scalar(select(func.max(table.c.id))) or 0 for table in TABLES}
            self.previous = chain.head(session).hash
            self.originals = {number: _rows_of(session, number) for number in originals}

    def add(self, studies, days=365):
        """Weekends are quiet only in a crowd of over a week. So a test's crowd is the same on any day of the week."""
        start = now() - timedelta(days=days)
        for first in range(0, studies, 1000):
            self.rows = defaultdict(list)
            for index in range(first, min(first + 1000, studies)):
                (number,) = self.random.choices(list(self.shares), list(self.shares.values()))
                at = start + timedelta(days=days) * (index + 1) / studies
                quiet_weekend = days > 7 and at.weekday() > 4 and self.random.random() < 0.6
                self._copy(
                    self.originals[number],
                    at - timedelta(days=at.weekday() - self.random.randrange(5)) if quiet_weekend else at,
                )
            with self.site.database.write() as session:
                for table in TABLES:
                    if self.rows[table.name]:
                        session.execute(table.insert(), self.rows[table.name])
        if not self.site.database.file:
            with self.site.database.write() as session:
                for name, last in self.last.items():
                    session.execute(text(f"SELECT setval(pg_get_serial_sequence('{name}', 'id'), {last + 1}, false)"))
                session.execute(text("ANALYZE"))

    def _row(self, table, original=(), **changes):
        self.last[table] += 1
        self.rows[table].append(row := {**dict(original), **changes, "id": self.last[table]})
        return row["id"]

    def _copy(self, original, at):
        number, recent = self.last["studies"] + 1, at > now() - timedelta(days=RECENT_DAYS)
        names = {"study_uid": f"1.2.3.{number}", "patient_id": f"P{number:07}", "accession": f"C{number:07}"}
        study = self._row("studies", original.study, **names, patient_key=str(number), opened_at=at)
        sha256 = hashlib.sha256(str(number).encode()).hexdigest()
        self._row("instances", original.instance, study_id=study, sha256=sha256, received_at=at, pruned=not recent)
        if recent:
            (path := self.site.folder.instance(sha256)).parent.mkdir(exist_ok=True)
            path.hardlink_to(self.site.folder.instance(original.instance["sha256"]))
        flagged = self.random.random() < FLAGGED
        for job, result, deliveries in original.jobs:
            if recent or not job["trial"]:
                inputs = [sha256] * len(job["inputs"])
                job = dict(job, id=self._row("jobs", job, study_id=study, inputs=inputs, created_at=at))
                if result:
                    self._add_result(study, job, result, deliveries, flagged, at)
        for kind, body in original.records:
            body = body.replace(original.study["study_uid"], names["study_uid"])
            record = {"at": at.isoformat(), "kind": kind, "study_id": study, "body": body, "previous": self.previous}
            self.previous = chain.hash_of(SimpleNamespace(id=self.last["audit_events"] + 1, **record))
            self._row("audit_events", record, hash=self.previous)

    def _add_result(self, study, job, original, deliveries, flagged, at):
        findings = [dict(one, flagged=one["flagged"] and False) for one in original["findings"]]
        assessed = [one for one in findings if one["flagged"] is not None]
        for one in self.random.sample(assessed, min(len(assessed), self.random.choice((1, 1, 2)))) if flagged else ():
            one["flagged"] = True
        result = self._row("results", original, job_id=job["id"], findings=findings)
        for delivery in deliveries:
            self._row("outbox", delivery, result_id=result)
        flags = {one["label"]: one["flagged"] for one in findings}
        for label in filter(flags.get, flags):
            self._row("flags", result_id=result, label=label)
        if findings and not (job["trial"] or job["classifier"]):
            of_job = {"study_id": study, "model": job["model"], "bundle": job["bundle"], "current": True}
            day = at.astimezone().date().isoformat()
            assessment = self._row("assessments", of_job, result_id=result, day=day, flags=flags, flagged=flagged)
            if self.random.random() < self.reviewed * (2 / 3 / FLAGGED if flagged else 1 / 3 / (1 - FLAGGED)):
                present = {label: self.random.random() < (0.5 if flag else 0.01) for label, flag in flags.items()}
                of_reader = {"assessment_id": assessment, "reader": "reader (user)"}
                self._row("review_draws", of_reader, drawn_at=at, outcome="answered")
                self._row("verdicts", of_reader, given_at=at, drawn=True, present=present)


def _rows_of(session, number):
    def rows(table, column, value):
        return [dict(row) for row in session.execute(select(table.__table__).where(column == value)).mappings()]

    jobs = []
    for job in rows(Job, Job.study_id, number):
        result = next(iter(rows(Result, Result.job_id, job["id"])), None)
        jobs.append((job, result, rows(Delivery, Delivery.result_id, result["id"]) if result else []))
    records = [(record.kind, record.body) for record in chain.of_study(session, number)]
    (study,), (instance,) = rows(Study, Study.id, number), rows(Instance, Instance.study_id, number)
    return SimpleNamespace(study=study, instance=instance, jobs=jobs, records=records)
