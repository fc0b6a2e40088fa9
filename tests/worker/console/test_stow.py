"""Studies that arrive by STOW-RS: from real senders, and in the ways that a request can go wrong."""

import http.client
import json
import random
import threading
import time
from contextlib import contextmanager
from unittest.mock import Mock
from urllib.request import Request, urlopen

import pytest
import uvicorn
from dicomweb_client import DICOMwebClient
from pydicom import Dataset

from dicom_node.net.acceptor.uploads import Upload
from dicom_node.net.web.stow_scp import Origin, StoreRequest
from tests.support.console import client_of
from tests.support.films import NAME, PATIENT_ID, beside, chest, encoded, film
from tests.support.servers import HOST, Orthanc, free_port, wait_for

TYPE = {"Content-Type": 'multipart/related; type="application/dicom"; boundary=edge'}
END = b"--edge--\r\n"


def part(item):
    content = item if isinstance(item, bytes) else encoded(item)
    return b"--edge\r\nContent-Type: application/dicom\r\n\r\n" + content + b"\r\n"


def send(client, *items, path="/dicom-web/studies", end=END):
    response = client.post(path, content=b"".join(map(part, items)) + end, headers=TYPE)
    return response.status_code, Dataset.from_json(response.json())


def named(answer, keyword):
    return [item.get("ReferencedSOPInstanceUID") for item in answer.get(keyword, [])]


def leftovers(site):
    return list((site.folder.root / "incoming").iterdir())


@contextmanager
def served(site):
    """The console on a real socket. Gives its port and a sender's header."""
    client = client_of(site, "operator")
    server = uvicorn.Server(uvicorn.Config(client.app, HOST, port := free_port(), log_config=None, lifespan="off"))
    (thread := threading.Thread(target=server.run)).start()
    try:
        wait_for(lambda: server.started)
        yield port, {"Authorization": client.headers["Authorization"]}
    finally:
        server.should_exit = True
        thread.join()


@contextmanager
def begun(port, token, body, length):
    connection = http.client.HTTPConnection(HOST, port, timeout=60)
    try:
        connection.request("POST", "/dicom-web/studies", body, token | TYPE | {"Content-Length": str(length)})
        yield connection
    finally:
        connection.close()


def test_orthanc_and_dicomweb_client_send_studies_that_are_read(make_site, tmp_path):
    site, first, second = make_site(listener={"quiet_seconds": 0}), film(), film()
    with served(site) as (port, token):
        url = f"http://{HOST}:{port}/dicom-web"
        client = DICOMwebClient(url, headers=token, chunk_size=2**16)
        answer = client.store_instances([first, other := beside(first, chest(1.1))], first.StudyInstanceUID)
        assert named(answer, "ReferencedSOPSequence") == [first.SOPInstanceUID, other.SOPInstanceUID]
        servers = {"wetread": {"Url": f"{url}/", "HttpHeaders": token}}
        with Orthanc(tmp_path, web=True, DicomWeb={"Servers": servers}) as pacs:
            study = json.load(
                urlopen(Request(f"{pacs.url}/instances", encoded(second), {"Content-Type": "application/dicom"}))
            )
            order = json.dumps({"Resources": [study["ParentStudy"]]}).encode()
            assert urlopen(f"{pacs.url}/dicom-web/servers/wetread/stow", order).status == 200
    site.process()
    assert [(job["study_uid"], job["status"]) for job in site.jobs()] == [
        (first.StudyInstanceUID, "done"),
        (second.StudyInstanceUID, "done"),
    ]
    assert {(one["calling_ae"], one["address"]) for one in site.events("received")} == {("operator-0", HOST)}
    assert (site.problems(), leftovers(site)) == ([], [])


def test_each_object_gets_its_own_answer(make_site, caplog):
    site = make_site(listener={"max_object_mb": 1})
    client, good = client_of(site, "operator"), film(chest()[:200, :200])
    large, foreign = beside(good, chest().repeat(4, 0).repeat(4, 1)), film(chest()[:200, :200])
    status, answer = send(
        client, good, large, b"no DICOM", b"", foreign, path=f"/dicom-web/studies/{good.StudyInstanceUID}"
    )
    assert (status, named(answer, "ReferencedSOPSequence")) == (202, [good.SOPInstanceUID])
    assert [(item.ReferencedSOPInstanceUID, item.FailureReason) for item in answer.FailedSOPSequence] == [
        (large.SOPInstanceUID, 0xA700),
        (foreign.SOPInstanceUID, 0x0110),
    ]
    assert [item.FailureReason for item in answer.OtherFailuresSequence] == [0xC000, 0xC000]
    assert (send(client, large)[0], send(client)[0], send(client, good)[0]) == (409, 400, 200)
    assert [one["duplicate"] for one in site.events("received")] == [False, True]
    assert leftovers(site) == []
    assert not any(secret in caplog.text for secret in (NAME, PATIENT_ID))


def test_success_is_never_answered_for_what_was_not_kept(make_site, monkeypatch):
    site = make_site()
    client, first = client_of(site, "operator"), film()
    status, answer = send(client, first, end=part(film())[:-5000])
    assert (status, named(answer, "ReferencedSOPSequence")) == (202, [first.SOPInstanceUID])
    monkeypatch.setattr("worker.storage.atomic.move", Mock(side_effect=OSError("the disk is full")))
    status, answer = send(client, second := film())
    assert (status, named(answer, "FailedSOPSequence")) == (409, [second.SOPInstanceUID])
    assert (len(site.events("received")), leftovers(site)) == (1, [])


def test_only_an_operators_token_from_an_allowed_address_may_send(make_site):
    site = make_site(listener={"allowed_addresses": ["127.0.0.1/32"]})

    def status(role, address=HOST, path="/dicom-web/studies", headers=TYPE):
        client = client_of(site, role, client=(address, 1))
        return client.post(path, content=part(film(chest()[:200, :200])) + END, headers=headers).status_code

    assert [status(None), status("reader"), status("auditor"), status("operator", "127.0.0.2")] == [401, 403, 403, 403]
    assert status("operator", path="/dicom-web/NOBODY/studies") == 404
    for other in ("application/dicom", 'multipart/related; type="image/jpeg"; boundary=edge', "multipart/related"):
        assert status("operator", headers={"Content-Type": other}) == 415
    assert site.events("received") == []
    unquoted = {"Content-Type": "Multipart/Related;type=application/dicom;boundary=edge"}
    assert status("operator", path="/dicom-web/WETREAD_CHEST/studies", headers=unquoted) == 200
    assert site.events("received")[0]["called_ae"] == "WETREAD_CHEST"


def test_a_slow_sender_holds_its_study_open_and_one_place_and_a_silent_one_is_cut_off(make_site):
    site = make_site(listener={"quiet_seconds": 2, "idle_seconds": 8, "max_associations": 1})
    first = film()
    body = part(first) + part(beside(first, chest(1.1)))
    with served(site) as (port, token), begun(port, token, body[:-1000], len(body + END)) as slow:
        wait_for(lambda: site.events("received"))
        with begun(port, token, END, len(END)) as second:
            assert second.getresponse().status == 503
        time.sleep(2.2)
        site.tick()
        assert site.jobs() == []
        assert slow.getresponse().status == 408
        assert (len(site.events("received")), leftovers(site)) == (1, [])
        with begun(port, token, body[:-1000], len(body + END)):
            wait_for(lambda: leftovers(site))
        wait_for(lambda: not leftovers(site))
        with begun(port, token, body + END, len(body + END)) as whole:
            assert whole.getresponse().status == 200


@pytest.mark.parametrize("seed", range(5))
def test_the_same_bytes_are_kept_however_the_body_is_cut_into_pieces(tmp_path, seed):
    chance, kept = random.Random(seed), []
    contents = [encoded(film(chest()[:32, :32])) + tail for tail in (b"", b"\r\n", b"\r\n--edg\r\n-", b"\r")]
    request = StoreRequest(
        "edge",
        Origin(HOST, "a", "b"),
        lambda: Upload(tmp_path, 2**20, 0),
        lambda one: kept.append(one.path.read_bytes()),
    )
    body = b"".join(map(part, contents)) + END
    while body:
        size = chance.choice([1, 2, 7, 500])
        assert request.write(body[:size])
        body = body[size:]
    assert (request.answer()[0], kept, list(tmp_path.iterdir())) == (200, contents, [])
