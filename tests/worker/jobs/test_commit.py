"""The one document that a result is stored as."""

from dicom_node.results.build import build_objects
from dicom_node.results.document import from_json
from tests.support.films import PATIENT_ID, again, film


def stored_document(site):
    return site.folder.result_document(site.events("result")[-1]["document_sha256"])


def test_what_was_sent_can_be_made_again_from_the_stored_document(make_site):
    site = make_site()
    site.process(first := film())
    site.process(again(first, PatientName="Right^Name"))
    sent = [site.folder.report(one["sha256"]).read_bytes() for one in site.events("result")[-1]["documents"]]
    assert len(sent) == 2
    assert [one.content for one in build_objects(from_json(stored_document(site).read_bytes()))] == sent


def test_verify_checks_the_document_and_erase_removes_it(site):
    site.process(film())
    path = stored_document(site)
    content = path.read_bytes()
    path.write_bytes(content + b" ")
    assert [problem.partition(": ")[2] for problem in site.problems()] == [
        f"the result document {path} has been changed"
    ]
    path.write_bytes(content)
    site.command("erase", "--patient-id", PATIENT_ID, "--yes")
    assert (path.exists(), site.problems()) == (False, [])
