"""DCMTK sends, the real daemon reads, and Orthanc receives."""

import csv
import io
import os
import re
import struct
import zipfile
from contextlib import ExitStack

import numpy as np
import psutil
import pytest
from PIL import Image
from pydicom import dcmread

from tests.support.commands import CHEST_ONLY, Installation, json_lines, peak_megabytes, wetread
from tests.support.films import BIRTH_DATE, LEG, NAME, PATIENT_ID, RG1, beside, chest, corrupt, film, saved
from tests.support.needs import shared_data
from tests.support.reports import assert_valid, scores_of, text_of
from tests.support.servers import Orthanc, Redis, storescu
from tests.support.slides import level


@pytest.fixture(params=["embedded", "redis-postgresql-celery"])
def deployment(request, tmp_path):
    with ExitStack() as stack:
        orthanc = stack.enter_context(Orthanc(tmp_path))
        top, commands = "", ["serve"]
        if request.param != "embedded":
            database, broker = request.getfixturevalue("new_database")(), stack.enter_context(Redis()).url
            top, commands = f'database_url = "{database}"\nbroker_url = "{broker}"', ["work", "listen"]
        installation = stack.enter_context(
            Installation(tmp_path, top, f'allowed_callers = ["MODALITY"]\n{orthanc.destination}')
        )
        processes = [installation.start(command) for command in commands]
        installation.wait(processes[0], lambda: "loaded chest.nih" in installation.log.read_text())
        yield installation, orthanc, processes


def huge(folder, rows):
    """Its pixels are a hole in the file."""
    path = saved(film(np.zeros((2, 2), np.uint16), Modality="OT", Rows=rows, Columns=2**15 - 1), folder)
    with path.open("r+b") as stream:
        stream.seek(-12, os.SEEK_END)
        stream.write(struct.pack("<I", length := 2 * rows * (2**15 - 1)))
        stream.truncate(stream.tell() + length)
    return path


def test_a_film_goes_in_and_its_reports_come_back(deployment, tmp_path):
    installation, orthanc, processes = deployment
    source = dcmread(RG1)
    assert storescu(orthanc.port, RG1, called="PACS").returncode == 0
    assert storescu(installation.port, RG1, calling="STRANGER").returncode != 0
    installation.send(RG1)
    installation.settled(2)

    (patient,) = orthanc.json("/patients?expand")
    assert (patient["MainDicomTags"]["PatientID"], len(patient["Studies"])) == (source.PatientID, 1)
    assert orthanc.json("/statistics")["CountInstances"] == 5
    reports = {report.SeriesNumber: report for report in orthanc.reports(source.StudyInstanceUID)}
    assert len(scores_of(reports[9002])) == 14
    assert "UNVERIFIED" in text_of(reports[9001])
    assert "UNVERIFIED MACHINE DRAFT" in text_of(reports[9003])

    # The results and the film again, a leg, a corrupt film, and good films behind it, the last with a lateral.
    broken, good = corrupt(), [film(chest(0.9 + index / 50)) for index in range(5)]
    lateral = beside(good[-1], chest()[:, :300], ViewPosition="LL")
    installation.send(*(saved(report, tmp_path) for report in reports.values()), RG1, LEG)
    installation.send(*(saved(item, tmp_path) for item in (broken, *good, lateral)))
    installation.settled(15)
    jobs = json_lines(installation.run("jobs", "--json"))
    assert sorted(job["status"] for job in jobs) == ["done"] * 12 + ["failed", "failed", "unrouted"]
    by_study = {job["study_uid"]: job for job in jobs}
    assert by_study[dcmread(LEG).StudyInstanceUID]["status"] == "unrouted"
    assert "pixels cannot be decoded" in by_study[broken.StudyInstanceUID]["reason"]
    assert [len(orthanc.reports(item.StudyInstanceUID)) for item in (source, broken, *good)] == [3, 2] + [3] * 5
    for item in (source, broken, *good):
        for report in orthanc.reports(item.StudyInstanceUID):
            assert report.PatientID == item.PatientID
            assert_valid(saved(report, tmp_path))
    (draft,) = (report for report in orthanc.reports(lateral.StudyInstanceUID) if report.SeriesNumber == 9003)
    records = json_lines(installation.run("audit", "show", lateral.StudyInstanceUID, "--json"))
    (record,) = (one for one in records if one["kind"] == "result" and one["model"] == "chest-report")
    assert (record["documents"][0]["sop_instance_uid"], len(record["images"])) == (draft.SOPInstanceUID, 2)
    assert record["draft"] in text_of(draft).replace("\n", " ")

    # Each model has a queue of its own.
    (glass,) = level(np.full((300, 300, 3), 240, np.uint8), 1.0)
    installation.send(saved(glass, tmp_path))
    assert installation.settled(16)[-1]["model"] == "colon"
    assert "no stained tissue" in text_of(*orthanc.reports(glass.StudyInstanceUID))

    # An object of up to 2 GB, on top of all that, leaves the listener small and without torch.
    listener = psutil.Process(processes[-1].pid)
    listener.rlimit(psutil.RLIMIT_AS, [listener.memory_info().vms + 2**30] * 2)
    installation.send(huge(tmp_path, rows=2**15 if len(processes) == 1 else 2**12))
    print(f"listener peak: {peak_megabytes(listener.pid)} MB")
    assert peak_megabytes(listener.pid) < 200
    assert not any("libtorch" in mapping.path for mapping in listener.memory_maps())

    family = [child for process in processes for child in psutil.Process(process.pid).children(recursive=True)]
    for process in processes:
        process.terminate()
    assert [process.wait(60) for process in processes] == [0] * len(processes)
    assert [left for left in psutil.wait_procs(family, 30)[1] if left.status() != psutil.STATUS_ZOMBIE] == []
    verify = installation.run("audit", "verify")
    max(tmp_path.glob("data/spool/*/*"), key=lambda path: path.stat().st_size).unlink()
    assert (verify.returncode, verify.stdout[:8]) == (0, "Verified")
    log = installation.log.read_text()
    assert not re.search("Traceback|ERROR", log)
    for secret in (NAME.partition("^")[0], PATIENT_ID, BIRTH_DATE, "CompressedSamples", "9RG1", "19400305"):
        assert secret not in log


def test_the_sr_holds_the_scores_that_evaluation_gives(tmp_path):
    (data := tmp_path / "set" / "images").mkdir(parents=True)
    with zipfile.ZipFile(shared_data("chestxray14-384.zip")) as archive:
        rows = [
            row for row in csv.DictReader(io.StringIO(archive.read("labels.csv").decode())) if row["split"] == "val"
        ]
        rows = rows[::60]
        for row in rows:
            archive.extract(row["image"], data.parent)
    lines = [",".join(rows[0]), *(",".join(row.values()) for row in rows)]
    (data.parent / "labels.csv").write_text("\n".join(lines))
    run = wetread("evaluate", "chest", data.parent, "--split", "val", "--scores", tmp_path / "scores")
    assert run.returncode == 0, run.stderr
    run.stdout = (tmp_path / "scores").read_text()
    evaluated = {row["image"]: row["scores"] for row in json_lines(run) if not row["declined"]}
    assert len(evaluated) >= 5

    films = {name: film(np.asarray(Image.open(data.parent / name).convert("L")), bits=8) for name in evaluated}
    with Installation(tmp_path, CHEST_ONLY, '[worker]\nprecision = "float32"\nheat_maps = false') as installation:
        installation.start("serve")
        installation.send(*(saved(item, tmp_path) for item in films.values()))
        installation.settled(len(films))
    reports = [dcmread(path) for path in tmp_path.glob("data/results/*")]
    served = {report.StudyInstanceUID: scores_of(report) for report in reports if scores_of(report)}
    for name, item in films.items():
        scores = {label: score for label, score in served[item.StudyInstanceUID].items() if " region " not in label}
        assert scores == pytest.approx(evaluated[name], abs=1.01e-4)  # The last digit's rounding.
