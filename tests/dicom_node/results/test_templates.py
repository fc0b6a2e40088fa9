"""What is built once for a bundle carries nothing from one study to the next."""

import logging
import subprocess
import sys
import uuid
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from io import BytesIO

from pydicom import Dataset, dcmread

from dicom_node.dataset.encoding import fill, to_bytes
from dicom_node.results.build import build_objects
from dicom_node.results.document import to_json
from dicom_node.results.objects import templates
from dicom_node.results.report import CodedTerm, ImageResult, Report
from tests.support.films import BIRTH_DATE, NAME, PATIENT_ID, film, header_of
from tests.support.reports import ALGORITHM, findings, text_of
from tests.support.results import every_kind_of_image


def new_bundle():
    """One that has no templates yet."""
    return replace(ALGORITHM, digest=uuid.uuid4().hex * 2, reads_recordings=True)


def report_on(algorithm, mass=0.8312, **tags):
    return Report(algorithm, [ImageResult(header_of(film(**tags)), "done", findings=findings(mass))])


def test_templates_are_built_once_and_hold_nothing_of_a_study(monkeypatch):
    kept = []

    def keep(dataset):
        kept.append(to_bytes(dataset))
        return kept[-1]

    monkeypatch.setattr(templates, "to_bytes", keep)
    algorithm, images = new_bundle(), every_kind_of_image()
    for image in images:
        build_objects(Report(algorithm, [image]))
    assert sum(algorithm.digest.encode() in content for content in kept) >= 5
    uids = [uid for image in images for uid in (image.header.study_uid, image.header.sop_instance_uid)]
    for value in (NAME, PATIENT_ID, BIRTH_DATE, "A100", "83.12", *uids):
        assert value.encode() not in b"".join(kept)

    kept.clear()
    for image in every_kind_of_image():
        build_objects(Report(algorithm, [image]))
    assert kept == []


def test_what_one_patient_has_and_the_next_lacks_is_not_carried_over():
    algorithm = new_bundle()
    plain = report_on(algorithm)
    before = build_objects(plain)
    build_objects(
        report_on(algorithm, SpecificCharacterSet="ISO_IR 100", PatientName="Müller", IssuerOfPatientID="NORTH")
    )
    assert build_objects(plain) == before


def test_threads_that_share_a_bundle_do_not_mix_their_patients():
    algorithm = new_bundle()
    reports = [report_on(algorithm, mass=number / 24, PatientID=f"P{number}") for number in range(24)]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(build_objects, reports))
    assert together == [build_objects(report) for report in reports]


def test_only_so_many_templates_are_kept():
    built = []

    @templates.template
    def numbered(number):
        built.append(number)
        return fill(Dataset(), InstanceNumber=number)

    for number in (0, 0, *range(1, 1000), 0):
        assert numbered(number).InstanceNumber == number
    assert built.count(0) == 2


def test_a_dirty_header_causes_no_warning_and_reaches_no_log(caplog):
    """highdicom would warn of a name with no caret, and quote it."""
    report = report_on(new_bundle(), PatientName="Zzyzx", PatientID="Zzyzx" * 20, StudyInstanceUID="1.02.3")
    to_json(report)  # Decodes the header. pydicom's warnings about that are for `silence_libraries` to hide.
    caplog.clear()
    with caplog.at_level(logging.DEBUG), warnings.catch_warnings(action="error"):
        objects = build_objects(report)
    assert all(b"Zzyzx" * 20 in one.content for one in objects)
    assert "Zzyzx" not in caplog.text


def test_a_template_has_our_text_in_utf_8_or_in_ascii_as_each_source_needs():
    algorithm = new_bundle()
    hernia = replace(findings()[1], concept=CodedTerm("39839004", "Hérnie"), performance="≥ 2 µm")
    for name, meaning, parameter in [("Müller", "Hernie", "? 2 ?m"), ("Miller", "Hérnie", "≥ 2 µm")] * 2:
        header = header_of(film(SpecificCharacterSet="ISO_IR 100", PatientName=name))
        coded = build_objects(Report(algorithm, [ImageResult(header, "done", findings=[hernia])]))[-1]
        document = dcmread(BytesIO(coded.content))
        assert (document.PatientName, f"'{meaning}'" in str(document)) == (name, True)
        assert parameter in text_of(document)


def test_the_daemon_and_the_command_line_do_not_import_highdicom():
    modules = "worker.cli, worker.processes.daemon, dicom_node.results.build, dicom_node.results.document"
    check = f"import sys, {modules}; sys.exit('highdicom' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
