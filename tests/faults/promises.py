"""What must hold once the faults are over. Each function yields the ways in which it does not."""

import hashlib
import json
import re
from collections import Counter

from pydicom import dcmread
from sqlalchemy import select

from worker.db.tables import AuditRecord, Instance, Job, Result, Study
from worker.storage.local import DataFolder


def no_image_is_lost(site, acknowledged):
    """Each is in the spool as it was sent, and behind its study's current result."""
    stored = dict(site.query(select(Instance.sop_instance_uid, Instance.sha256)))
    current = {study.study_uid: job for study, job, _ in _results(site) if job.model == "chest"}
    for uid, image in acknowledged.items():
        path, job = DataFolder(site.data).instance(stored.get(uid, "")), current.get(image.study_uid)
        if not path.is_file() or hashlib.sha256(dcmread(path).PixelData).hexdigest() != image.pixels_sha256:
            yield f"the acknowledged image {uid} is lost"
        elif job is None or stored[uid] not in job.inputs:
            yield f"no current result covers the image {uid}"
        elif (job.status, job.deaths >= 3) != (("failed", True) if image.poison else ("done", False)):
            yield f"job {job.id} is {job.status} after {job.deaths} deaths: {job.reason}"


def each_job_has_one_result(site, _):
    records = [json.loads(body) for (body,) in site.query(select(AuditRecord.body).where(AuditRecord.kind == "result"))]
    jobs = {job.id: job for (job,) in site.query(select(Job))}
    counts = Counter(record["job"] for record in records)
    for job in jobs.values():
        if counts[job.id] != (job.status in ("done", "declined", "failed")):
            yield f"job {job.id} is {job.status} with {counts[job.id]} results"
    for record in records:
        if record["attempt"] != jobs[record["job"]].attempts:
            yield f"the result of job {record['job']} is from a worker that had lost its lease"
    made = Counter((job.study_id, job.model, tuple(job.inputs)) for _, job, _ in _results(site))
    yield from (
        f"the study {key[0]} got {count} results for one set of images" for key, count in made.items() if count > 1
    )


def the_pacs_has_every_result_and_no_other(site, acknowledged):
    patients = {image.study_uid: image.patient_id for image in acknowledged.values()}
    made = {one["sop_instance_uid"]: study for study, _, result in _results(site) for one in result.files}
    current = {(study.id, job.model): result for study, job, result in _results(site)}
    held = pacs_holds(site)
    for result in current.values():
        if any(one["sop_instance_uid"] not in held for one in result.objects):
            yield f"the result of job {result.job_id} was not delivered"
    for uid, filed in held.items():
        if uid not in made or filed != (made[uid].study_uid, patients[made[uid].study_uid]):
            yield f"the PACS has an object {uid} that is no result of its study and patient"


def no_file_is_stray(site, _):
    folder = DataFolder(site.data)
    wanted = {folder.instance(sha256) for (sha256,) in site.query(select(Instance.sha256))}
    wanted |= {folder.report(one["sha256"]) for *_, result in _results(site) for one in result.files}
    wanted |= {folder.result_document(result.document_sha256) for *_, result in _results(site)}
    others = (
        r"ledger\.sqlite(-wal|-shm)?|ledger-id|locks/\w+|(backbones|settings|bundles)/[0-9a-f]{64}(\.\w+|/\w+\.\w+)"
    )
    for path in site.data.rglob("*"):
        if path.is_file() and path not in wanted and not re.fullmatch(others, str(path.relative_to(site.data))):
            yield f"{path} is stray"


def no_error_was_unforeseen(site, _):
    yield from (f"logged: {line}" for line in re.findall(r".*(?:Traceback|Error at \w+\.py).*", site.log.read_text()))


def pacs_holds(site):
    """For each object, the study and patient that it is filed under."""
    studies = {one["ID"]: one for one in site.pacs.json("/studies?expand")}
    series = {one["ID"]: studies[one["ParentStudy"]] for one in site.pacs.json("/series?expand")}
    return {
        one["MainDicomTags"]["SOPInstanceUID"]: (
            (study := series[one["ParentSeries"]])["MainDicomTags"]["StudyInstanceUID"],
            study["PatientMainDicomTags"]["PatientID"],
        )
        for one in site.pacs.json("/instances?expand")
    }


def _results(site):
    return site.query(select(Study, Job, Result).select_from(Result).join(Job).join(Study).order_by(Result.id))


PROMISES = (
    no_image_is_lost,
    each_job_has_one_result,
    the_pacs_has_every_result_and_no_other,
    no_file_is_stray,
    no_error_was_unforeseen,
)
