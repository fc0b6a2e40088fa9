"""A result is filed under the very bytes that name its patient, whatever code page they are in."""

from io import BytesIO

import pytest
from pydicom import dcmread

from dicom_node.results.objects.text_sr import text_document
from dicom_node.results.report import CodedTerm, Finding, ImageResult, Report
from tests.support.code_pages import CODE_PAGES, IDENTITY, written_in
from tests.support.films import again, beside, chest, encoded, film, header_of, saved
from tests.support.reports import ALGORITHM, assert_valid, text_of
from tests.support.servers import HOST, Orthanc, storescp, storescu


def identity_of(content):
    dataset = dcmread(BytesIO(content))
    return [dataset.get("SpecificCharacterSet"), *(dataset.get_item(keyword).value for keyword in IDENTITY)]


@pytest.mark.parametrize("code_page", CODE_PAGES)
def test_every_object_has_the_bytes_and_the_declaration_of_its_source(make_site, code_page):
    site, source = make_site(worker={}), film(**written_in(*code_page))
    site.process(source)
    site.process(again(source, PatientID="RIGHT"))
    contents = [path.read_bytes() for path in site.folder.results.iterdir()]
    filed = [identity_of(content) for content in contents if b"RIGHT" not in content]
    assert filed == [identity_of(encoded(source))] * 4  # Two SRs, the heat map, and the note that withdraws them.


@pytest.mark.parametrize(("options", "sr_class"), [([], None), (["+xi"], None), (["+xi"], "enhanced")])
def test_the_bytes_survive_another_transfer_syntax_and_class(make_site, tmp_path, options, sr_class):
    source = film(**written_in("Жукова", "cp1251", "ISO_IR 192"))
    (received := tmp_path / "received").mkdir()
    with storescp("+B", *options, cwd=received) as port:
        pacs = {"name": "pacs", "ae_title": "PACS", "host": HOST, "port": port, "sr_class": sr_class}
        make_site(destinations=[pacs]).process(source)
    assert [identity_of(path.read_bytes()) for path in received.iterdir()] == [identity_of(encoded(source))] * 2


def test_orthanc_files_each_result_with_its_film(make_site, tmp_path):
    films = [film(**written_in(*code_page)) for code_page in CODE_PAGES]
    with Orthanc(tmp_path, DefaultEncoding="Windows1251") as orthanc:
        assert storescu(orthanc.port, *(saved(one, tmp_path) for one in films), called="PACS").returncode == 0
        patients = sorted(orthanc.json("/patients"))
        make_site(destinations=[{"name": "pacs", "ae_title": "PACS", "host": HOST, "port": orthanc.port}]).process(
            *films
        )
        assert sorted(orthanc.json("/patients")) == patients
        assert [len(study["Series"]) for study in orthanc.json("/studies?expand")] == [3] * len(films)


@pytest.mark.parametrize(("code_page", "declared"), [("utf-8", None), ("cp866", None), ("cp1251", "ISO_IR 192")])
def test_two_ids_that_cannot_be_decoded_are_still_two_patients(make_site, code_page, declared):
    site, first = make_site(), film(**written_in("КБ", code_page, declared))
    site.process(first, beside(first, chest(1.1), **written_in("ЛД", code_page, declared)))
    assert site.statuses() == ["done", "done"]


@pytest.mark.parametrize(
    ("name", "said"), [("Plain^Name", "Hérnie ≥ 2 cm: FLAGGED"), ("Müller^Jörg", "Hernie ? 2 cm: FLAGGED")]
)
def test_our_own_text_keeps_to_ascii_under_a_declaration_that_is_not_ours(tmp_path, name, said):
    header = header_of(film(SpecificCharacterSet="ISO_IR 100", PatientName=name))
    finding = Finding("hernia", CodedTerm("39839004", "Hérnie ≥ 2 cm"), 0.9, 0.5, True, "sensitivity 50%")
    path = tmp_path / "sr"
    path.write_bytes(text_document(Report(ALGORITHM, [ImageResult(header, "done", findings=[finding])])).content)
    assert_valid(path)
    assert dcmread(path).PatientName == name
    assert said in text_of(dcmread(path))
