"""What must hold once the faults are over. Each function yields the ways in which it does not."""

import hashlib
import json
import re
from collections import Counter, defaultdict

import hl7
from pydicom import dcmread
from sqlalchemy import select

from tests.faults.deployment import FINDING
from tests.support.receivers import field
from worker.db.tables import AuditRecord, Delivery, Instance, Job, Result, Study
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


def the_ris_has_every_flagged_study_and_no_other(site, _):
    """Each result has one control ID and the same bytes on every try. Each study has one report, which ends current."""
    results = {result.id: (study, result) for study, job, result in _results(site) if job.model == "chest"}
    rows = site.query(select(Delivery.sop_instance_uid, Delivery.result_id).where(Delivery.destination == "ris"))
    result_of, versions, accepted = dict(rows), defaultdict(set), defaultdict(list)
    flagged = {study.patient_id for study, result in results.values() if _is_flagged(result)}
    for content in site.ris.received:
        message = hl7.parse(content.decode())
        versions[number := result_of.get(field(message, "MSH", 10))].add(content)
        study, _ = results.get(number, (None, None))
        if not study or study.patient_id != field(message, "PID", 3) or f"|{study.study_uid}|" not in str(message):
            yield f"the message {field(message, 'MSH', 10)} is no classifier's result of its study and patient"
        elif study.patient_id not in flagged:
            yield f"the RIS was told of {study.patient_id}, whose study is not flagged"
    yield from (f"result {number} went as several messages" for number, sent in versions.items() if len(sent) > 1)
    for message in site.ris.accepted:
        accepted[field(message, "PID", 3)].append(message)
    for patient, current in {study.patient_id: result for study, result in results.values()}.items():
        told = [result_of.get(field(message, "MSH", 10), 0) for message in accepted[patient]]
        if (told or _is_flagged(current)) and (told[-1:] != [current.id] or told != sorted(told)):
            yield f"the RIS got the results {told} of {patient}, whose current one is {current.id}"
        if len({field(message, "OBR", 3) for message in accepted[patient]}) > 1:
            yield f"the RIS has several reports for {patient}"


def ris_figures(site):
    """What the HL7 receiver saw, for the report."""
    current = {study.id: result for study, job, result in _results(site) if job.model == "chest"}
    accepted = {field(message, "MSH", 10): message for message in site.ris.accepted}.values()
    return {
        "flagged_studies": sum(map(_is_flagged, current.values())),
        "studies_told": len({field(message, "PID", 3) for message in accepted}),
        "control_ids_accepted": len(accepted),
        "corrections": sum(field(message, "OBR", 25) == "C" for message in accepted),
        "attempts_received": len(site.ris.received),
    }


def _is_flagged(result):
    return any(finding["flagged"] for finding in result.findings if finding["label"] == FINDING)


def no_file_is_stray(site, _):
    folder = DataFolder(site.data)
    wanted = {folder.instance(sha256) for (sha256,) in site.query(select(Instance.sha256))}
    wanted |= {folder.report(one["sha256"]) for *_, result in _results(site) for one in result.files}
    wanted |= {folder.result_document(result.document_sha256) for *_, result in _results(site)}
    others = r"ledger\.sqlite(-wal|-shm)?|ledger-id|signing-key\.pem|locks/\w+"
    others += r"|(backbones|settings|bundles)/[0-9a-f]{64}(\.\w+|/\w+\.\w+)"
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
    the_ris_has_every_flagged_study_and_no_other,
    no_file_is_stray,
    no_error_was_unforeseen,
)
